"""An adapter for claudestream. It refuses a send during a turn, so follow-ups queue."""

import asyncio
import json
import sys
from typing import Any

import claudestream as cs  # type: ignore[import-untyped]

asks: dict[str, cs.PermissionRequest] = {}


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), flush=True)


class Chat:
    def __init__(self, session: cs.AsyncSession) -> None:
        self.session = session
        self.sends: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self.was_stopped = False

    async def turn(self, send: dict[str, Any]) -> None:
        """A result has no `terminal_reason` here, so only the host's own memory tells of a stop."""
        self.was_stopped = False
        async for event in self.session.send(send["text"]):
            if isinstance(event, cs.AssistantText) and not event.parent_tool_use_id:
                show("text", text=event.text)
            elif isinstance(event, cs.PermissionRequest):
                asks[event.tool_use_id] = event
                show("ask", id=event.tool_use_id)
            elif isinstance(event, cs.Result):
                ended_badly = "interrupted" if self.was_stopped else "failed"
                outcome = ended_badly if event.is_error else "completed"
                show("turn_end", outcome=outcome, of=[send["id"]])

    async def run(self) -> None:
        try:
            while True:
                await self.turn(await self.sends.get())
        except Exception as error:  # noqa: BLE001 - whatever ends the session is reported
            show("closed", error=str(error))

    async def act(self, op: dict[str, Any]) -> None:
        if op["op"] == "send":
            self.sends.put_nowait(op)
        elif op["op"] == "interrupt":
            self.was_stopped = True
            await self.session.interrupt()
        elif op["op"] == "decide" and op["allow"]:
            ask, answers = asks[op["id"]], {"answers": op["answers"]} if "answers" in op else {}
            await self.session.respond_allow(ask.request_id, {**ask.tool_input, **answers})
        elif op["op"] == "decide":
            await self.session.respond_deny(asks[op["id"]].request_id, op.get("message", "No."))


async def main() -> None:
    features = ["follow_up", "interrupt", "ask"]
    show("hello", contract=1, name="claudestream", features=features, style={"follow_up": "queue"})
    config = cs.SessionConfig(model="sonnet", profile="default", intercept_permissions=True)
    async with cs.AsyncSession(config) as session:
        chat = Chat(session)
        running = asyncio.create_task(chat.run())
        while line := await asyncio.to_thread(sys.stdin.readline):
            await chat.act(json.loads(line))
        running.cancel()


asyncio.run(main())
