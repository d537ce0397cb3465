import anyio
import claude_agent_sdk as sdk
from declaring import Declaring, prompt


def test_a_follow_up_preempts_a_silent_turn(stand_in):
    slow = {"when": "first", "reply": [{"wait": 60_000}]}
    agent = stand_in([slow, {"reply": [{"text": "Done."}]}], preempt=True)

    async def chat():
        async with sdk.ClaudeSDKClient(transport=Declaring(agent.path)) as client:
            await client.query(prompt("The first thought"))
            await anext(client.receive_messages())  # The turn has begun.
            await client.query(prompt("A better one"))
            return [message for _ in range(2) async for message in client.receive_response()]

    assert "turn_preempted" in [getattr(message, "subtype", None) for message in anyio.run(chat)]
    assert len([frame for frame in agent.sent if frame["type"] == "user"]) == 2
