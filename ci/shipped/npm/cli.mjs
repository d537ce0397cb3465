#!/usr/bin/env node
// Runs the binary of this platform's package, and ends as it does.
import { spawn } from "node:child_process";

import { executable } from "./index.mjs";

const child = spawn(executable(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"])) {
  process.on(signal, () => child.kill(signal));
}
child.on("exit", (status, signal) => {
  if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  else process.exit(status);
});
