"""The adapter through which `turnspec host` drives a server, in JSON Lines on stdin and stdout.

It starts the server, and is then its client. Put your own command in `SERVER`, and your own routes
in the requests.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any

SERVER = [sys.executable, str(Path(__file__).with_name("example_server.py"))]


def show(ev: str, **fields: Any) -> None:
    sys.stdout.write(json.dumps({"ev": ev, **fields}) + "\n")
    sys.stdout.flush()


def free_port() -> int:
    """Several copies of this adapter run at once, so each needs a port of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def call(method: str, path: str, body: object = None) -> Any:
    url, data = f"http://127.0.0.1:{port}{path}", json.dumps(body).encode() if body else None
    with urllib.request.urlopen(urllib.request.Request(url, data, method=method)) as reply:
        return json.load(reply)


def wait_until_ready() -> None:
    while server.poll() is None:
        try:
            call("GET", "/health")
            return
        except OSError:
            time.sleep(0.05)
    sys.exit("the server did not start")


def send(op: dict[str, Any]) -> None:
    reply = call("POST", f"/chats/{op['conversation']}", {"text": op["text"]})
    show("text", conversation=op["conversation"], text=reply["text"])
    show("turn_end", conversation=op["conversation"], outcome=reply["outcome"], of=[op["id"]])


def forget_everything() -> None:
    call("DELETE", "/chats")
    while requests:
        requests.pop().join()


# With `reset`, one start of the server serves many scenarios.
features = ["interrupt", "resume", "conversations", "reset"]
style = {"text": "final", "interrupt": "kill"}
show("hello", contract=1, name="my server", features=features, style=style)

# Standard output is for the gate. Standard error is the log, which a failure quotes.
port = free_port()
environment = {**os.environ, "PORT": str(port)}
server = subprocess.Popen(SERVER, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr)
wait_until_ready()

requests: list[threading.Thread] = []
for op in map(json.loads, sys.stdin):
    if op["op"] == "send":
        requests.append(threading.Thread(target=send, args=[op]))
        requests[-1].start()
    elif op["op"] == "interrupt":
        call("POST", f"/chats/{op['conversation']}/stop", {"reason": "the user"})
    elif op["op"] == "reset":
        forget_everything()
        show("reset")
forget_everything()
server.terminate()
