"""An example chat bot. It knows its chat service only as the object that it is given."""

from typing import Protocol

from example_chat import Chat


class Service(Protocol):
    def post(self, chat: str, text: str) -> int: ...
    def edit(self, chat: str, post: int, text: str) -> None: ...
    def react(self, chat: str, message: str, emoji: str) -> None: ...


EMOJI = {"completed": "✅", "interrupted": "🛑", "failed": "❌"}


class Bot:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.chats: dict[str, Chat] = {}

    def on_message(self, chat: str, message: str, text: str) -> None:
        post = self.service.post(chat, "Thinking…")
        reply = self.chats.setdefault(chat, Chat()).answer(text)
        self.service.edit(chat, post, reply["text"])
        self.service.react(chat, message, EMOJI[reply["outcome"]])

    def on_stop(self, chat: str) -> None:
        if chat in self.chats:
            self.chats[chat].stop()

    def close(self) -> None:
        for chat in self.chats.values():
            chat.stop()
