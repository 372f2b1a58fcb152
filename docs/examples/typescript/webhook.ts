// Receive a webhook and verify its signature.
// The receiver is on loopback, so the server needs `outbound_allow = ["127.0.0.0/8"]`.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { Myelin } from "myelin-client";
import { Webhook } from "standardwebhooks";

type Payload = { type: string; data: { session_id: string } };

const receiver = createServer().listen(0, "127.0.0.1");
await once(receiver, "listening");

const myelin = new Myelin();
const webhook = await myelin.createWebhook({
  url: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`,
  events: ["turn.completed"],
});

receiver.on("request", async (request, response) => {
  // Verify the bytes as they arrived: parsing and printing them again breaks the signature.
  const body = await buffer(request);
  const headers = request.headers as Record<string, string>;
  try {
    const payload = new Webhook(webhook.secret!).verify(body, headers) as Payload;
    // A delivery can come twice. Its `webhook-id` header stays the same.
    console.log("verified:", payload.type, payload.data.session_id);
    response.writeHead(204, { Connection: "close" }).end();
    receiver.close();
  } catch {
    response.writeHead(400).end();
  }
});
const received = once(receiver, "close");

try {
  const session = await myelin.createSession({ model_id: "scripted" });
  await myelin.sendMessage(session.id, { content: "Hello" });
  await received;
} finally {
  await myelin.deleteWebhook(webhook.id);
}
