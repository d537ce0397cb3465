"""The adapter through which `turnspec host` drives a chat bot, in JSON Lines on stdin and stdout.

It takes the place of the chat service. Import your own bot instead of the example, and give
`FakeService` the methods that it calls.
"""

import itertools
import json
import sys
import threading
from typing import Any

from example_bot import Bot

# Standard output is for the gate, so whatever the bot prints goes to the log.
gate, sys.stdout = sys.stdout, sys.stderr
OUTCOMES = {"✅": "completed", "🛑": "interrupted", "❌": "failed"}


def show(ev: str, **fields: Any) -> None:
    gate.write(json.dumps({"ev": ev, **fields}) + "\n")
    gate.flush()


class FakeService:
    """Reports what the user would see in the chat."""

    posts = itertools.count()

    def post(self, chat: str, text: str) -> int:
        self.edit(chat, post := next(self.posts), text)
        return post

    def edit(self, chat: str, post: int, text: str) -> None:
        show("text", conversation=chat, id=post, text=text)

    def react(self, chat: str, message: str, emoji: str) -> None:
        show("turn_end", conversation=chat, outcome=OUTCOMES[emoji], of=[message])


def serve_one_scenario() -> bool:
    """Returns whether another follows."""
    bot, handlers, op = Bot(FakeService()), [], {"op": ""}
    for op in map(json.loads, sys.stdin):
        if op["op"] == "send":
            message = (op["conversation"], op["id"], op["text"])
            handlers.append(threading.Thread(target=bot.on_message, args=message))
            handlers[-1].start()
        elif op["op"] == "interrupt":
            bot.on_stop(op["conversation"])
        elif op["op"] == "reset":
            break
    bot.close()
    for handler in handlers:
        handler.join()
    return op["op"] == "reset"


features = ["interrupt", "resume", "conversations", "reset"]
style = {"text": "final", "interrupt": "kill"}
show("hello", contract=1, name="my bot", features=features, style=style)
while serve_one_scenario():
    show("reset")
