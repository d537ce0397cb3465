"""A private stand-in for a Claude agent, which judges the host that talks to it.

with turnspec.StandIn([{"reply": [{"text": "Rain."}]}]) as agent:
    run_my_host(cli_path=agent.path)
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from . import _environment

__all__ = ["ConformanceError", "ConformanceWarning", "Protocol", "Replies", "StandIn", "executable"]

Protocol = Literal["stream-json", "managed-agents"]
Replies = Iterable[Mapping[str, Any]] | str | os.PathLike[str]
"""The entries of a replies file, or the path of one."""

_UNPLAYED = 3
"""The exit status of a stand-in whose script was not played out."""


class ConformanceError(AssertionError):
    """The host broke a rule or never reached the stand-in, or the script was not played out."""


class ConformanceWarning(UserWarning):
    """The host did something that fails no test, and that its author should know of."""


def executable() -> str:
    """The `turnspec` command: the one that `TURNSPEC_BIN` names, or else this package's."""
    if named := os.environ.get("TURNSPEC_BIN"):
        return named
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("turnspec") or []:
            if file.name == "turnspec":
                return str(file.locate())
    return "turnspec"


class StandIn:
    """A running stand-in. Leaving its `with` block ends its processes, and judges the host.

    While it runs, this process has its environment, so an SDK in the test reaches it too.
    With `preempt=True` a turn must be preempted, and with `"optional"` it may be.
    `cli`, or else `TURNSPEC_CLI`, names a real CLI to run; a test with `preempt` is then skipped.
    `keep_home` leaves `HOME` and `XDG_*` as they are. `check_flags` go to `turnspec check`,
    such as `["--allow=preempt/no-resend-content"]`.
    """

    path: str
    """For stream-json: the program to start in place of `claude`."""
    url: str
    """For Managed Agents: the base URL."""
    session: str
    """For Managed Agents: the id of a session that is ready."""
    env: dict[str, str]
    """A whole environment that leads a host here, and holds no real credential."""

    def __init__(
        self,
        replies: Replies = (),
        *,
        protocol: Protocol = "stream-json",
        preempt: bool | Literal["optional"] = False,
        cli: str | os.PathLike[str] | None = None,
        keep_home: bool = False,
        check_flags: Iterable[str] = (),
    ) -> None:
        if os.name != "posix":
            raise OSError("turnspec's stand-in needs Unix; skip this test here")
        self._folder = Path(tempfile.mkdtemp(prefix="turnspec-"))
        self._check = [
            executable(),
            "check",
            str(self._folder / "captures"),
            "--blame=host",
            *check_flags,
        ]
        if not isinstance(replies, str | os.PathLike):
            text = "".join(json.dumps(entry) + "\n" for entry in replies)
            replies = self._folder / "replies.jsonl"
            replies.write_text(text)
        command = [executable(), "stand-in", str(self._folder), "--hold", f"--protocol={protocol}"]
        command += ["--replies", os.fspath(replies)]
        if preempt:
            command.append("--preempt=optional" if preempt == "optional" else "--preempt")
        if keep_home:
            command.append("--keep-home")
        if cli:
            command += ["--cli", os.fspath(cli)]
        pipe = subprocess.PIPE
        original = _environment.original()
        with _environment.suspended():
            self._holder = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, text=True
            )
        line = self._holder.stdout.readline() if self._holder.stdout else ""
        if not line:
            error = self._holder.communicate()[1]
            shutil.rmtree(self._folder)
            raise ValueError(error)
        place = json.loads(line)
        self._changes: _environment.Changes = place.pop("env")
        env = {**original, **self._changes}
        self.env = {name: value for name, value in env.items() if value is not None}
        vars(self).update(place)
        self._last_records: list[dict[str, Any]] | None = None
        self._keeps_captures = False
        _environment.enter(self._changes)
        if reason := place.get("skip"):
            self.close(judge=False)
            raise unittest.SkipTest(reason)

    @property
    def records(self) -> list[dict[str, Any]]:
        """The captures so far, one after the other. Each header has its process's `argv`."""
        if self._last_records is not None:
            return self._last_records
        records = []
        for capture in sorted(self._folder.glob("captures/*")):
            for line in capture.read_bytes().splitlines():
                with suppress(ValueError):  # The last line may be half written.
                    records.append(json.loads(line))
        return records

    @property
    def sent(self) -> list[dict[str, Any]]:
        """The frames, or the events, that the host has sent so far."""
        sent = []
        for record in self.records:
            body = record.get("request", {}).get("body")
            if record.get("from") == "host" and "frame" in record:
                sent.append(record["frame"])
            elif isinstance(body, dict):
                sent.extend(body.get("events") or [])
        return sent

    def findings(self) -> list[dict[str, Any]]:
        """The findings so far, warnings included, as in the JSON report."""
        run = subprocess.run([*self._check, "--format=json"], capture_output=True, check=False)
        if not run.stdout:
            raise ValueError(run.stderr.decode(errors="replace"))
        return [found for file in json.loads(run.stdout)["files"] for found in file["findings"]]

    def judge(self) -> None:
        """Raises `ConformanceError` if the host has broken a rule so far, or has not come."""
        __tracebackhide__ = True
        # An answer may still come.
        self._judge("--allow=control/answered", "--allow=action/unanswered")

    def _judge(self, *flags: str) -> str:
        """Returns the report."""
        __tracebackhide__ = True
        if not self._folder.exists():
            return ""
        if not self.records:
            raise ConformanceError(
                "the host never reached the stand-in: give it `cli_path=agent.path` or "
                "`base_url=agent.url`, or start it with `env=agent.env`"
            )
        command = [*self._check, *flags]
        run = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        if run.returncode != 0:
            self._keeps_captures = True
            raise ConformanceError(f"turnspec:\n{run.stdout}{run.stderr}")
        return run.stdout

    def close(self, *, judge: bool = True) -> None:
        """Ends it. If the host broke a rule, this raises `ConformanceError` and keeps the captures."""
        __tracebackhide__ = True
        if self._last_records is not None:
            return
        _environment.leave(self._changes)
        # A child that was forked since may hold its input open.
        self._holder.terminate()
        complaint = self._holder.communicate()[1]
        self._last_records = self.records
        try:
            # A broken rule may well be why the script was not played.
            is_judged = judge and self._holder.returncode in (0, _UNPLAYED)
            if is_judged and "the host is at fault" in (report := self._judge()):
                warnings.warn(f"turnspec:\n{report}", ConformanceWarning, stacklevel=2)
            if judge and self._holder.returncode != 0:
                self._keeps_captures = True
                raise ConformanceError(f"turnspec:\n{complaint}")
        finally:
            if not self._keeps_captures:
                shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> "StandIn":  # noqa: PYI034 - Python 3.10 has no `Self`
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close(judge=failure is None)
