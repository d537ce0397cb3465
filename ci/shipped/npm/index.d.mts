/** The context of a test of `node:test`, or of vitest. */
export type TestContext = { skip?(reason?: string): unknown } & (
  | { after(hook: () => Promise<void>): void }
  | { onTestFinished(hook: () => Promise<void>): void }
);

export interface Options {
  /** What the model does: the entries of a replies file, or the path of one. */
  replies?: object[] | string;
  /** `stream-json` by default. */
  protocol?: "stream-json" | "managed-agents";
  /** A follow-up preempts a silent turn, for a host that declares `rapidFollowupPreempt`.
   * With `true`, the test fails if none does. */
  preempt?: boolean | "optional";
  /** A real CLI to run, by default `TURNSPEC_CLI`. A test with `preempt` is then skipped. */
  cli?: string;
  /** Leaves `HOME` and `XDG_*` as they are, in place of new folders. */
  keepHome?: boolean;
  /** For `turnspec check`, such as `["--deny=warnings"]`. */
  checkFlags?: string[];
}

/** As in the JSON report. */
export interface Finding {
  rule: string;
  level: "error" | "warning";
  blame: string;
  line: number;
  message: string;
}

export interface StandIn {
  /** For `stream-json`: the program to start in place of `claude`. */
  path: string;
  /** For Managed Agents: the base URL. */
  url: string;
  /** For Managed Agents: the id of a session that is ready. */
  session: string;
  /** A whole environment that leads a host here, and holds no real credential. */
  env: Record<string, string>;
  /** The captures so far, one after the other. Each header has its process's `argv`. */
  records(): any[];
  /** The frames, or the events, that the host has sent so far. */
  sent(): any[];
  /** The findings so far, warnings included. */
  findings(): Finding[];
  /** Ends it, as the end of the test does. It rejects if the host broke a rule or never came,
   * or if a reply was never used. */
  close(): Promise<void>;
}

/**
 * Starts a private stand-in agent. The test fails if its host breaks a rule, or never reaches it.
 * Until the test ends, this process has the agent's `env`, so an SDK in the test reaches it too.
 */
export function standIn(test: TestContext, options?: Options): Promise<StandIn>;

/** The `turnspec` command: the one that `TURNSPEC_BIN` names, or else this package's. */
export function executable(): string;
