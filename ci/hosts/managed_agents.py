"""An adapter on `anthropic`. The SDK parses, pages and retries; the rest is a host's job."""

import asyncio
import json
import os
import sys
from typing import Any

from anthropic import AsyncAnthropic

SESSION = os.environ["TURNSPEC_SESSION"]
events = AsyncAnthropic().beta.sessions.events


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), flush=True)


async def send(kind: str, **fields: Any) -> str | None:
    event: Any = {"type": kind, **{key: item for key, item in fields.items() if item is not None}}
    echoes = (await events.send(SESSION, events=[event])).data
    return echoes[0].id if echoes else None


class Host:
    def __init__(self) -> None:
        self.seen: set[str] = set()
        # The open calls, with whether each is custom; and what the user has yet to be shown.
        self.calls: dict[str, bool] = {}
        self.unshown: dict[str, str] = {}
        # The id of the echo that begins our turn.
        self.echo: asyncio.Task[str | None] | None = None
        self.is_in_turn = self.was_interrupted = False

    async def follow(self) -> None:
        while True:
            stream = await events.stream(SESSION)
            async for listed in events.list(SESSION):
                await self.take(listed.to_dict(warnings=False))
            self.show_open_calls()
            try:
                async for streamed in stream:
                    await self.take(streamed.to_dict(warnings=False))
                    self.show_open_calls()
            except Exception as error:  # noqa: BLE001 - the transport's errors are not the SDK's
                print(f"reconnecting after {error}", file=sys.stderr)

    async def take(self, event: dict[str, Any]) -> None:
        if event["id"] in self.seen:
            return
        self.seen.add(event["id"])
        self.is_in_turn |= self.echo is not None and event["id"] == await self.echo
        if not self.is_in_turn:
            return
        kind, reason = event["type"], event.get("stop_reason", {}).get("type")
        if kind == "agent.message":
            show("text", text="".join(block.get("text", "") for block in event["content"]))
        elif kind == "session.status_idle" and reason == "end_turn":
            self.end("interrupted" if self.was_interrupted else "completed")
        elif kind in ("session.status_terminated", "session.deleted") or (
            kind == "session.status_idle" and reason != "requires_action"
        ):
            self.end("failed")
        else:
            self.track_calls(event)

    def track_calls(self, event: dict[str, Any]) -> None:
        permission = event.get("evaluated_permission")
        is_custom = event["type"] == "agent.custom_tool_use"
        answered = event.get("tool_use_id") or event.get("custom_tool_use_id") or ""
        if permission == "ask" or (is_custom and permission != "deny"):
            self.calls[event["id"]] = is_custom
            self.unshown[event["id"]] = "ask" if permission == "ask" else "tool_call"
        elif event.get("result") == "allow" and self.calls.get(answered):
            self.unshown[answered] = "tool_call"
        else:
            self.calls.pop(answered, None)

    def show_open_calls(self) -> None:
        for call, ev in self.unshown.items():
            if call in self.calls:
                show(ev, id=call)
        self.unshown.clear()

    def end(self, outcome: str) -> None:
        show("turn_end", outcome=outcome)
        self.is_in_turn = self.was_interrupted = False
        self.calls.clear()

    async def act(self, op: dict[str, Any]) -> None:
        content = [{"type": "text", "text": op["text"]}] if op.get("text") else None
        if op["op"] == "send":
            self.echo = asyncio.create_task(send("user.message", content=content))
        elif op["op"] == "define_outcome":
            rubric = {"type": "text", "content": op["rubric"]}
            outcome = send("user.define_outcome", description=op["description"], rubric=rubric)
            self.echo = asyncio.create_task(outcome)
        elif op["op"] == "interrupt":
            self.was_interrupted = True
            await send("user.interrupt")
        elif op["op"] == "decide" and op["id"] in self.calls:
            verdict = {
                "result": "allow" if op["allow"] else "deny",
                "deny_message": op.get("message"),
            }
            await send("user.tool_confirmation", tool_use_id=op["id"], **verdict)
        elif op["op"] == "tool_result" and op["id"] in self.calls:
            result = {"content": content, "is_error": op.get("is_error")}
            await send("user.custom_tool_result", custom_tool_use_id=op["id"], **result)


async def main() -> None:
    features = ["interrupt", "ask", "custom_tool", "outcome", "async_tools"]
    show("hello", contract=1, name="anthropic", features=features)
    host = Host()
    following = asyncio.create_task(host.follow())
    following.add_done_callback(
        lambda task: None if task.cancelled() else show("closed", error=str(task.exception()))
    )
    while line := await asyncio.to_thread(sys.stdin.readline):
        await host.act(json.loads(line))
    following.cancel()


asyncio.run(main())
