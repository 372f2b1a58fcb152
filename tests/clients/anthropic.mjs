// One turn of a managed agent through Anthropic's TypeScript SDK: a stream with deltas, beside the tool runner.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { accumulateManagedAgentsEvent } from "@anthropic-ai/sdk/lib/sessions/accumulate";

const { MYELIN_API, MYELIN_KEY } = process.env;
const { beta } = new Anthropic({ baseURL: `${MYELIN_API}/anthropic`, apiKey: MYELIN_KEY, openTelemetry: false });

const name = "lookup";
const description = "Look a customer up.";
const schema = { type: "object", properties: { customer: { type: "string" } } };
const lookup = betaTool({
  name,
  description,
  inputSchema: schema,
  run: ({ customer }) => `${customer} is a customer.`,
});

const tools = [{ type: "custom", name, description, input_schema: schema }];
const agent = await beta.agents.create({ name: "Helper", model: "claude-sonnet-5-5", tools });
const environment = await beta.environments.create({ name: "plain", config: { type: "cloud" } });
const session = await beta.sessions.create({ agent: agent.id, environment_id: environment.id });

const stream = await beta.sessions.events.stream(session.id, { event_deltas: ["agent.message"] });
const content = [{ type: "text", text: "Who is Ada?" }];
await beta.sessions.events.send(session.id, { events: [{ type: "user.message", content }] });

async function runTools() {
  for await (const call of beta.sessions.events.toolRunner(session.id, { tools: [lookup], maxIdleMs: 1 })) {
    assert.ok(call.posted && !call.isError);
  }
}

async function read() {
  const previews = [];
  const answers = [];
  let snapshot;
  for await (const event of stream) {
    if (event.type === "agent.message") {
      previews.push(snapshot.content[0].text);
      answers.push(event.content[0].text);
    }
    snapshot = accumulateManagedAgentsEvent(snapshot, event);
    if (event.type === "session.status_idle" && event.stop_reason.type === "end_turn") return { previews, answers };
  }
}

const [seen] = await Promise.all([read(), runTools()]);
await beta.sessions.delete(session.id);
await assert.rejects(beta.sessions.retrieve(session.id), Anthropic.NotFoundError);
console.log(JSON.stringify(seen));
