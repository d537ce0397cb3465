"""Part of an example application: one conversation, with a process of the CLI for each message."""

import json
import subprocess
from typing import Any


class Chat:
    def __init__(self) -> None:
        self.session: str | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.is_stopped = False

    def answer(self, prompt: str) -> dict[str, Any]:
        """Runs one turn, and returns its outcome and its text."""
        command = ["claude", "--print", "--output-format=stream-json", "--verbose"]
        command += [f"--resume={self.session}"] if self.session else []
        self.is_stopped = False
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        result: dict[str, Any] = {}
        for line in self.process.communicate(prompt.encode())[0].splitlines():
            try:
                frame = json.loads(line)
            except ValueError:
                continue
            if frame.get("subtype") == "init":
                self.session = frame["session_id"]
            # A result with an origin is about background work, and not about this prompt.
            elif frame.get("type") == "result" and not frame.get("origin"):
                result = frame
        if "No conversation found" in str(result.get("errors")):
            self.session = None
        if self.is_stopped:
            return {"outcome": "interrupted", "text": "Stopped."}
        if result.get("is_error", True):
            return {"outcome": "failed", "text": "Something went wrong."}
        return {"outcome": "completed", "text": result["result"]}

    def stop(self) -> None:
        self.is_stopped = True
        if self.process:
            self.process.terminate()
