// Give the agent a tool that runs in your own process.

import { Myelin, ToolRunner, type Call, type ToolSpec } from "myelin-client";

const orders = new Map<unknown, string>([["A-1042", "shipped on Monday"]]);
const orderStatus: ToolSpec = {
  name: "order_status",
  description: "Look up where an order is.",
  input_schema: {
    type: "object",
    properties: { order: { type: "string" } },
    required: ["order"],
  },
};

function lookUp({ input }: Call) {
  if (!orders.has(input.order)) throw new Error("No such order."); // The model is given the error.
  return orders.get(input.order);
}

const myelin = new Myelin();
const session = await myelin.createSession({ model_id: "scripted", tools: [orderStatus] });
const runner = new ToolRunner(myelin, session.id, { tools: { order_status: lookUp } });
// The scripted model calls the tool it is told to. Ask a real one "Where is order A-1042?".
const stream = myelin.streamMessage(session.id, { content: '/tool order_status {"order": "A-1042"}' });
for await (const event of runner.run(stream)) {
  if (event.type === "agent.message") console.log(event.content);
}
