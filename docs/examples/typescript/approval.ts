// Decide on each shell command before it runs.

import { Myelin, ToolRunner, type Call } from "myelin-client";

const allowed = new Set<unknown>(["echo hello"]);

function approve({ input }: Call) {
  console.log(allowed.has(input.command) ? "approved:" : "denied:", input.command);
  return allowed.has(input.command) || "That command is not on the list."; // The model reads the reason.
}

const myelin = new Myelin();
const session = await myelin.createSession({ model_id: "scripted", require_approval: ["bash"] });
const stream = myelin.streamMessage(session.id, { content: "/bash echo hello\n/bash rm -r inputs" });
for await (const event of new ToolRunner(myelin, session.id, { approve }).run(stream)) {
  if (event.type === "agent.message") console.log(event.content);
}
