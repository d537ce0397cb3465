"""What the Python SDK lacks for preemption: the declaration, and a uuid on each prompt."""

import uuid
from collections.abc import AsyncIterator
from typing import Any

import claude_agent_sdk as sdk
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport


class Declaring(SubprocessCLITransport):
    def __init__(self, cli_path: str) -> None:
        super().__init__("", sdk.ClaudeAgentOptions(cli_path=cli_path))

    async def write(self, data: str) -> None:
        subtype = '"subtype": "initialize"'
        await super().write(data.replace(subtype, f'{subtype}, "rapidFollowupPreempt": true'))


async def prompt(text: str) -> AsyncIterator[dict[str, Any]]:
    yield {"type": "user", "uuid": str(uuid.uuid4()), "message": {"role": "user", "content": text}}
