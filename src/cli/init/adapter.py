"""The adapter through which `turnspec host` drives a host, in JSON Lines on stdin and stdout.

As it stands, the host is a small one on the Claude Agent SDK. Put yours in the place of `Host`, and
call `show` with what it really shows its user.
"""

import asyncio
import json
import sys
from typing import Any

import claude_agent_sdk as sdk


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), flush=True)


class Host:
    def __init__(self, executable: str) -> None:
        self.asks: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self.is_in_turn = False
        # With the SDK's default limit, a line over 1 MiB would end the session.
        options = sdk.ClaudeAgentOptions(
            cli_path=executable, can_use_tool=self.ask, max_buffer_size=64 << 20
        )
        self.client = sdk.ClaudeSDKClient(options)

    async def act(self, op: dict[str, Any]) -> None:
        """Does what the user does."""
        if op["op"] == "send":
            self.is_in_turn = True
            await self.client.query(op["text"])
        elif op["op"] == "interrupt":
            await self.client.interrupt()
        elif op["op"] == "decide" and not self.asks[op["id"]].done():
            self.asks[op["id"]].set_result(op)

    async def ask(
        self, _tool: str, tool_input: dict[str, Any], context: sdk.ToolPermissionContext
    ) -> sdk.PermissionResult:
        call = context.tool_use_id or ""
        self.asks[call] = asyncio.get_running_loop().create_future()
        show("ask", id=call)
        try:
            decision = await self.asks[call]
        except asyncio.CancelledError:
            show("ask_closed", id=call)
            raise
        if decision["allow"]:
            answers = {"answers": decision["answers"]} if "answers" in decision else {}
            return sdk.PermissionResultAllow(updated_input={**tool_input, **answers})
        return sdk.PermissionResultDeny(message=decision.get("message", "The user said no."))

    async def follow(self) -> None:
        """Reads all messages: `receive_response` would take an unprompted turn for an answer."""
        try:
            async for message in self.client.receive_messages():
                self.present(message)
        except Exception as error:  # noqa: BLE001 - whatever ends the connection is shown
            show("closed", error=str(error))
        else:
            show("closed", error="The agent left in mid-turn." if self.is_in_turn else None)

    def present(self, message: sdk.Message) -> None:
        if isinstance(message, sdk.AssistantMessage) and not message.parent_tool_use_id:
            for block in message.content:
                if isinstance(block, sdk.TextBlock):
                    show("text", text=block.text)
        elif isinstance(message, sdk.ResultMessage):
            self.is_in_turn = False
            is_stopped = (message.terminal_reason or "").startswith("aborted_")
            finished = "failed" if message.is_error else "completed"
            show("turn_end", outcome="interrupted" if is_stopped else finished)


async def next_op() -> dict[str, Any] | None:
    line = await asyncio.to_thread(sys.stdin.readline)
    return json.loads(line) if line else None


async def main() -> None:
    # With `reset`, one start of this program serves many scenarios.
    show("hello", contract=1, name="my host", features=["follow_up", "interrupt", "ask", "reset"])
    while start := await next_op():
        host = Host(start["executable"])
        async with host.client:
            following = asyncio.create_task(host.follow())
            while (op := await next_op()) and op["op"] != "reset":
                await host.act(op)
            following.cancel()
        if op:
            show("reset")


asyncio.run(main())
