"""An adapter for the Telegram bot Untether. The whole bot runs here, and only Telegram is faked."""

import asyncio
import itertools
import json
import os
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

CONFIG = """default_engine = "claude"
transports.telegram = { bot_token = "1:a", chat_id = 7, allowed_user_ids = [7], session_mode = "chat", forward_coalesce_s = 0 }
progress.min_render_interval = 0
claude = { permission_mode = "default", use_api_billing = true }"""
OUTCOMES = {"done": "completed", "error": "failed", "cancelled": "interrupted"}
USER = {"id": 7, "type": "private", "is_bot": False, "first_name": "User", "username": "user"}
gate = sys.stdout
sys.stdout = sys.stderr  # The bot's logs stay out of the adapter's pipe.
ids = itertools.count(1)
is_ready = threading.Event()
updates: list[Any] = []
choices: set[str] = set()
labels: dict[Any, str] = {}
posts: dict[int, Any] = {}
prompts: dict[int, Any] = {}


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), file=gate, flush=True)


def press(post: int, data: str) -> None:
    updates.append({"callback_query": {"id": data, "from": USER, "message": {"message_id": post, "chat": USER}, "data": data}})


async def telegram(_client: object, method: str, json: Any, **_: object) -> Any:
    result: Any = method in ("deleteMessage", "answerCallbackQuery") or USER
    if method == "getUpdates":
        result = await asyncio.sleep(0.02, [{"update_id": next(ids), **updates.pop(0)} for _ in updates[:]])
    elif method in ("sendMessage", "editMessageText"):
        result = {"message_id": json.get("message_id") or next(ids), "chat": USER}
        present(result["message_id"], {**posts.setdefault(result["message_id"], json), **json})
    return import_module("httpx").Response(200, json={"ok": True, "result": result}, request=object())


def present(number: int, post: Any) -> None:
    is_ready.set()
    buttons = {row[0]["text"]: row[0]["callback_data"] for row in post.get("reply_markup", {}).get("inline_keyboard", [])}
    prompt = next((data for data in buttons.values() if ":approve:" in data or data == "aq:opt:0"), None)
    before, prompts[number] = prompts.get(number, {}).get("id"), {"id": prompt, "post": post}
    if chosen := choices & set(buttons):
        choices.difference_update(chosen)
        press(number, buttons[chosen.pop()])
    elif prompt != before:
        show("ask" if prompt else "ask_closed", id=prompt or before)
    if (outcome := OUTCOMES.get(post["text"].split()[0])) and (label := labels.pop(post.get("reply_to_message_id"), None)):
        show("text", text=post["text"])
        show("turn_end", outcome=outcome, of=[label])
    elif labels.pop(post.get("reply_to_message_id"), None) if "sessions" in post["text"] else None:
        labels.clear()  # A run that `/new` has cancelled says so only afterwards.
        show("reset")


def act() -> None:
    is_ready.wait()
    for op in map(json.loads, sys.stdin):
        post = next((number for number, prompt in prompts.items() if prompt["id"] == op.get("id")), 0)
        if op.get("answers"):
            choices.update(op["answers"].values())
            present(post, prompts[post]["post"])
        elif op["op"] == "decide":
            press(post, op["id"] if op["allow"] else op["id"].replace("approve", "deny"))
        elif text := {"send": op.get("text"), "interrupt": "/cancel", "reset": "/new"}.get(op["op"]):
            labels[number := next(ids)] = op.get("id", op["op"])
            updates.append({"message": {"message_id": number, "chat": USER, "from": USER, "date": 2**31, "text": text}})


style = {"follow_up": "queue", "text": "final", "interrupt": "kill", "deny": "plain"}
show("hello", contract=1, name="untether", features=["follow_up", "interrupt", "ask", "resume", "reset"], style=style)
os.chdir(os.environ["TMPDIR"])
Path(os.environ.setdefault("UNTETHER_CONFIG_PATH", os.path.abspath("untether.toml"))).write_text(CONFIG)
client = import_module("untether.telegram.client")
client.HttpBotClient._post_once, client.TelegramClient.__init__.__kwdefaults__["private_chat_rps"] = telegram, 0
threading.Thread(target=act, daemon=True).start()
import_module("untether.cli").main()
