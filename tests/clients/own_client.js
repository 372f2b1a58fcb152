// The TypeScript client, driven by `harness.own_clients.Program`: a command on each line in, a reply on each line out.

import { createInterface } from "node:readline";
import { Myelin, MyelinError, Stream, ToolRunner } from "myelin-client";

const myelin = new Myelin({ maxRetries: 2 });
const runners = new Map();
const ran = [];
let stream;

async function lookup({ needs, call_id, input }) {
  ran.push([needs, call_id]);
  if (input.raise) throw new Error(input.raise);
  return input.give ?? "x".repeat(input.size ?? 1);
}

async function approve({ needs, call_id, input }) {
  ran.push([needs, call_id]);
  return input.deny ?? true;
}

function runner(session) {
  if (!runners.has(session)) runners.set(session, new ToolRunner(myelin, session, { tools: { lookup }, approve }));
  return runners.get(session);
}

async function read(source, until) {
  const events = [];
  for await (const event of source) {
    events.push(event);
    if (until && stream.text.endsWith(until)) break;
  }
  return { events, ran, text: stream?.text, ended: stream?.ended, pending: stream?.pendingMessageId ?? null };
}

async function obey(command) {
  if (command.do === "run") return read(runner(command.session).run(stream));
  if (command.do === "read") return read(stream, command.until);
  const method = command.method.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  const { idempotency_key: idempotencyKey, ...fields } = command.fields ?? {};
  const result = await myelin[method](...command.ids, ...(command.fields ? [fields, { idempotencyKey }] : []));
  if (!(result instanceof Stream)) return { result: result ?? null };
  stream = result;
  return {};
}

function describe(error) {
  if (!(error instanceof MyelinError)) return { misuse: String(error) };
  const { type, status = null, details, requestId = null } = error;
  return { type, status, details, request_id: requestId };
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await obey(JSON.parse(line)).catch((error) => ({ error: describe(error) }));
  console.log(JSON.stringify(reply));
}
