// The chats of `useChat`, without a page. Each line of stdin is a command, and is answered by one line of stdout.
// `tests/harness/ai_sdk.py` is the other end.
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";

import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

const PATIENCE_MS = 60_000;
const MOST_REQUESTS = 30;

/** One browser tab: a chat, and what its callbacks and its transport saw. */
class Tab {
  statuses = [];
  toolCalls = [];
  finishReason = null;
  actions = new Set();

  /** `outputs` holds, by tool name, what `onToolCall` answers at once. */
  constructor({ api, key, id, body, messages, outputs }) {
    this.chat = new Chat({
      id,
      messages,
      transport: new DefaultChatTransport({
        api,
        body,
        headers: { authorization: `Bearer ${key}` },
        fetch: (url, options) => this.fetch(url, options),
      }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithToolCalls(chat) || lastAssistantMessageIsCompleteWithApprovalResponses(chat),
      onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
        this.toolCalls.push(toolCallId);
        if (toolName in outputs) this.start("addToolOutput", [{ toolCallId, output: outputs[toolName] }]);
      },
      onFinish: ({ finishReason }) => (this.finishReason = finishReason ?? null),
    });
  }

  async fetch(url, options) {
    if (this.statuses.length >= MOST_REQUESTS) throw new Error("The chat keeps sending.");
    const response = await fetch(url, options);
    this.statuses.push(response.status);
    return response;
  }

  start(method, args) {
    const action = this.chat[method](...args).finally(() => this.actions.delete(action));
    this.actions.add(action);
  }

  /** An automatic send follows its cause without a timer, so a chat that is idle after one stays idle. */
  async settle() {
    const deadline = Date.now() + PATIENCE_MS;
    do {
      if (Date.now() > deadline) throw new Error(`The chat is still ${this.chat.status}.`);
      await pause(2);
    } while (this.actions.size > 0 || ["submitted", "streaming"].includes(this.chat.status));
  }

  view() {
    const { messages, error } = this.chat;
    const { statuses, toolCalls, finishReason } = this;
    return { messages, error: error?.message ?? null, statuses, toolCalls, finishReason };
  }
}

const tabs = [];
const commands = {
  open: (options) => tabs.push(new Tab(options)) - 1,
  start: ({ tab, method, args }) => tabs[tab].start(method, args),
  settle: ({ tab }) => tabs[tab].settle(),
  view: ({ tab }) => tabs[tab].view(),
  validate: ({ messages }) => validateUIMessages({ messages }).then(() => null),
  closeAll: () => Promise.all(tabs.splice(0).map((tab) => tab.chat.stop())),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await commands[command](options)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ failure: error.message }));
  }
}
