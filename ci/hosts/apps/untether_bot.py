"""An adapter for the Telegram bot Untether. The whole bot runs here, and only Telegram is faked."""

import asyncio
import importlib
import itertools
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any

CONFIG = """default_engine = "claude"
transports.telegram = { bot_token = "1:a", chat_id = 7, allowed_user_ids = [7], session_mode = "chat", forward_coalesce_s = 0 }
progress.min_render_interval = 0
claude = { permission_mode = "default", use_api_billing = true }"""
OUTCOMES = {"done": "completed", "error": "failed", "cancelled": "interrupted"}
USER = {"id": 7, "type": "private", "is_bot": False, "first_name": "User", "username": "user"}
screen, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
updates: queue.Queue[dict[str, Any]] = queue.Queue()
ids, labels, posts = itertools.count(1), dict[Any, str](), dict[int, dict[str, Any]]()
asked, is_ready = set[str](), threading.Event()


def show(ev: str, **fields: Any) -> None:
    print(json.dumps({"ev": ev, **fields}), file=screen, flush=True)


async def telegram(_client: object, method: str, json: dict[str, Any], **_: object) -> Any:
    result: Any = True if method in ("deleteMessage", "answerCallbackQuery") else USER
    if method == "getUpdates":
        await asyncio.sleep(0.02)
        result = [{"update_id": next(ids), **updates.get()} for _ in range(updates.qsize())]
    elif method in ("sendMessage", "editMessageText"):
        print(method, json["text"], file=sys.stderr)
        is_ready.set()
        result = {"message_id": json.get("message_id") or next(ids), "chat": USER}
        present(posts.setdefault(result["message_id"], {}), {**json, **result})
    return importlib.import_module("httpx").Response(200, json={"ok": True, "result": result}, request=object())


def present(post: dict[str, Any], change: dict[str, Any]) -> None:
    post.update(change)
    for row in change.get("reply_markup", {}).get("inline_keyboard", []):
        if (data := row[0]["callback_data"]).startswith("claude_control:approve:") and data not in asked:
            asked.add(data)
            show("ask", id=data)
    outcome = OUTCOMES.get(post["text"].split(maxsplit=1)[0])
    if outcome and (label := labels.pop(post.get("reply_to_message_id"), None)):
        show("text", text=post["text"])
        show("turn_end", outcome=outcome, of=[label])


def act() -> None:
    is_ready.wait()
    for op in map(json.loads, sys.stdin):
        message = {"message_id": next(ids), "chat": USER, "from": USER, "date": 2**31}
        if op["op"] == "decide":
            data = op["id"] if op["allow"] else op["id"].replace("approve", "deny")
            updates.put({"callback_query": {"id": data, "from": USER, "message": message, "data": data}})
        elif op["op"] in ("send", "interrupt"):
            labels[message["message_id"]] = op.get("id")
            updates.put({"message": {**message, "text": op.get("text", "/cancel")}})
    os.kill(os.getpid(), signal.SIGTERM)


style = {"follow_up": "queue", "text": "final", "interrupt": "kill", "deny": "plain"}
show("hello", contract=1, name="untether", features=["follow_up", "interrupt", "ask", "resume"], style=style)
os.chdir(os.environ["TMPDIR"])
os.environ["UNTETHER_CONFIG_PATH"] = str(Path("untether.toml").resolve())
Path("untether.toml").write_text(CONFIG)
client = importlib.import_module("untether.telegram.client")
client.HttpBotClient._post_once = telegram
client.TelegramClient.__init__.__kwdefaults__["private_chat_rps"] = 0
threading.Thread(target=act, daemon=True).start()
importlib.import_module("untether.cli").main()
