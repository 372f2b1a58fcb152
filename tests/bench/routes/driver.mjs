// Does the steps of own_clients.py with the TypeScript client, and prints the milliseconds of each call.

import assert from "node:assert/strict";

import { Myelin } from "../../../clients/typescript/dist/index.js";

const myelin = new Myelin();

/** @type {Record<string, (argument: string) => Promise<string | number>>} */
const CALLS = {
  create: async (model) => (await myelin.createSession({ model_id: model })).status,

  /** Gives the number of chunks in the reply. */
  async turn(content) {
    const stream = myelin.streamMessage((await myelin.createSession({ model_id: "bench" })).id, { content });
    for await (const event of stream) assert.notEqual(event.type, "turn.failed");
    return stream.text.split("@").length - 1;
  },

  /** Gives the number of completed turns. */
  async list(session) {
    let turns = 0;
    let cursor;
    do {
      const page = await myelin.listEvents(session, { limit: 100, cursor });
      turns += page.items.filter((event) => event.type === "turn.completed").length;
      cursor = page.meta.next_cursor;
    } while (cursor);
    return turns;
  },
};

const steps = [];
for (const { call, argument, count, expected } of JSON.parse(process.argv[2])) {
  const times = [];
  while (times.length < count) {
    const began = performance.now();
    const result = await CALLS[call](argument);
    times.push(performance.now() - began);
    assert.equal(result, expected, call);
  }
  steps.push(times);
}
console.log(JSON.stringify(steps));
