"""One prompt through the Python Agent SDK, with its defaults. With `uvloop`, on that event loop."""

import asyncio
import sys

import claude_agent_sdk as sdk


async def main() -> None:
    async for message in sdk.query(prompt="Hi"):
        if isinstance(message, sdk.ResultMessage):
            print(message.result)


if "uvloop" in sys.argv:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
