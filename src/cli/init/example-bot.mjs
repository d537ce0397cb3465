// @ts-check
// An example chat bot. It knows its chat service only as the object that it is given.
import { Chat } from "./example-chat.mjs";

/**
 * @typedef {object} Service
 * @property {(chat: string, text: string) => number} post
 * @property {(chat: string, post: number, text: string) => void} edit
 * @property {(chat: string, message: string, emoji: string) => void} react
 */

const EMOJI = { completed: "✅", interrupted: "🛑", failed: "❌" };

export class Bot {
  /** @type {Map<string, Chat>} */
  chats = new Map();

  /** @param {Service} service */
  constructor(service) {
    this.service = service;
  }

  /** @type {(name: string, message: string, text: string) => Promise<void>} */
  onMessage = async (name, message, text) => {
    const chat = this.chats.get(name) ?? new Chat();
    this.chats.set(name, chat);
    const post = this.service.post(name, "Thinking…");
    const reply = await chat.answer(text);
    this.service.edit(name, post, reply.text);
    this.service.react(name, message, EMOJI[reply.outcome]);
  };

  /** @param {string} name */
  onStop(name) {
    this.chats.get(name)?.stop();
  }

  close() {
    this.chats.forEach((chat) => chat.stop());
  }
}
