"""One prompt on the session tool runner of `anthropic`, as it comes. There is no adapter."""

import asyncio
import os
import sys

from anthropic import AsyncAnthropic, beta_async_tool

SESSION = os.environ["TURNSPEC_SESSION"]
events = AsyncAnthropic().beta.sessions.events


@beta_async_tool
async def lookup(query: str) -> str:
    """Looks something up."""
    return f"It is 18 degrees in {query}."


async def allow_everything() -> None:
    """The runner waits for verdicts, and leaves them to someone else."""
    allowed: set[str] = set()
    while True:
        await asyncio.sleep(0.1)
        async for call in events.list(SESSION):
            if getattr(call, "evaluated_permission", None) == "ask" and call.id not in allowed:
                allowed.add(call.id)
                await events.send(
                    SESSION,
                    events=[
                        {
                            "type": "user.tool_confirmation",
                            "tool_use_id": call.id,
                            "result": "allow",
                        }
                    ],
                )


async def main() -> None:
    text = os.environ["TURNSPEC_PROMPT"]
    await events.send(
        SESSION, events=[{"type": "user.message", "content": [{"type": "text", "text": text}]}]
    )
    allowing = asyncio.create_task(allow_everything())
    async for call in events.tool_runner(SESSION, tools=[lookup], max_idle=0.3):
        print(f"ran {call.name}", file=sys.stderr)
    allowing.cancel()


asyncio.run(main())
