"""An example server. `POST /chats/ID` answers a message, and `POST /chats/ID/stop` stops that."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from example_chat import Chat

chats: dict[str, Chat] = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply("ready")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        chat = chats.setdefault(self.path.split("/")[2], Chat())
        if self.path.endswith("/stop"):
            chat.stop()
            self.reply("stopped")
        else:
            self.reply(chat.answer(body["text"]))

    def do_DELETE(self) -> None:
        while chats:
            chats.popitem()[1].stop()
        self.reply("deleted")

    def reply(self, body: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
