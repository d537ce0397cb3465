// @ts-check
// An example server. `POST /chats/ID` answers a message, and `POST /chats/ID/stop` stops that.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { Chat } from "./example-chat.mjs";

/** @type {Map<string, Chat>} */
const chats = new Map();

/** @param {import("node:http").IncomingMessage} request */
async function serve(request) {
  if (request.method === "GET") return "ready";
  if (request.method === "DELETE") {
    chats.forEach((chat) => chat.stop());
    return chats.clear();
  }
  const [, , name, action] = String(request.url).split("/");
  const chat = chats.get(name) ?? new Chat();
  chats.set(name, chat);
  return action === "stop" ? chat.stop() : chat.answer(/** @type {{text: string}} */ (await json(request)).text);
}

const server = createServer(async (request, response) => response.end(JSON.stringify((await serve(request)) ?? null)));
server.listen(Number(process.env.PORT), "127.0.0.1");
