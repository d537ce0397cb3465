"""An adapter for the Python Agent SDK. The SDK finds the stand-in through the gate's preload."""

import asyncio
import json
import sys
from typing import Any

import claude_agent_sdk as sdk

asks: dict[str, asyncio.Future[dict[str, Any]]] = {}


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), flush=True)


async def can_use_tool(
    _tool: str, tool_input: dict[str, Any], context: sdk.ToolPermissionContext
) -> sdk.PermissionResult:
    call = context.tool_use_id or ""
    asks[call] = asyncio.get_running_loop().create_future()
    show("ask", id=call)
    try:
        decision = await asks[call]
    except asyncio.CancelledError:
        show("ask_closed", id=call)
        raise
    if decision["allow"]:
        answers = {"answers": decision["answers"]} if "answers" in decision else {}
        return sdk.PermissionResultAllow(updated_input={**tool_input, **answers})
    return sdk.PermissionResultDeny(message=decision.get("message", "The user denied this."))


async def follow(client: sdk.ClaudeSDKClient) -> None:
    """Reads all messages: `receive_response` would take an unprompted turn for an answer."""
    try:
        async for message in client.receive_messages():
            if isinstance(message, sdk.AssistantMessage) and not message.parent_tool_use_id:
                for block in message.content:
                    if isinstance(block, sdk.TextBlock):
                        show("text", text=block.text)
            elif isinstance(message, sdk.ResultMessage):
                is_aborted = (message.terminal_reason or "").startswith("aborted_")
                finished = "failed" if message.is_error else "completed"
                show("turn_end", outcome="interrupted" if is_aborted else finished)
    except Exception as error:  # noqa: BLE001 - whatever ends the connection is reported
        show("closed", error=str(error))
    else:
        show("closed")


async def main() -> None:
    features = ["follow_up", "interrupt", "ask"]
    show("hello", contract=1, name="claude-agent-sdk (Python)", features=features)
    async with sdk.ClaudeSDKClient(sdk.ClaudeAgentOptions(can_use_tool=can_use_tool)) as client:
        following = asyncio.create_task(follow(client))
        while line := await asyncio.to_thread(sys.stdin.readline):
            op = json.loads(line)
            if op["op"] == "send":
                await client.query(op["text"])
            elif op["op"] == "interrupt":
                await client.interrupt()
            elif op["op"] == "decide" and not asks[op["id"]].done():
                asks[op["id"]].set_result(op)
        following.cancel()


asyncio.run(main())
