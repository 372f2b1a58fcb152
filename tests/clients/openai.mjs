// Runs Node's clients of the Responses API for tests/suite/test_openai_libraries.py.
// Each line of stdin names a scenario and its options. Each line of stdout has its `result` or `error`.

import { createInterface } from "node:readline";

import { createOpenAI } from "@ai-sdk/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import OpenAI from "openai";
import { zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

agents.setTraceProcessors([]);
agents.setTracingDisabled(true);
globalThis.AI_SDK_LOG_WARNINGS = false;

const Customer = z.object({ customer: z.string() });
const City = z.object({ name: z.string(), population: z.number() });
const description = "Look a customer up.";
const lookUp = async ({ customer }) => `${customer} is in 東京`;

const sdk = (connection) => new OpenAI({ ...connection, maxRetries: 0 });

async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

async function runAgent(connection, agent, input, { stream, ...options }) {
  const modelProvider = new agents.OpenAIProvider({ openAIClient: sdk(connection) });
  const runner = new agents.Runner({ modelProvider, tracingDisabled: true });
  const result = await runner.run(agent, input, { stream, ...options });
  if (stream) {
    await collect(result);
    await result.completed;
  }
  return result;
}

async function generate(connection, { model, stream, ...options }) {
  const request = { model: createOpenAI(connection)(model), stopWhen: ai.isStepCount(5), maxRetries: 0, ...options };
  if (!stream) return ai.generateText(request);
  const result = ai.streamText({ ...request, onError() {} });
  for (const part of await collect(result.stream)) {
    if (part.type === "error") throw part.error;
  }
  const fields = ["text", "content", "responseMessages", "providerMetadata"];
  return Object.fromEntries(await Promise.all(fields.map(async (field) => [field, await result[field]])));
}

const scenarios = {
  /** A tool loop through the `responses.stream` helper, which throws on any event out of place. */
  async streamHelper(connection, { model, background }) {
    const { responses } = sdk(connection);
    const tools = [{ type: "function", name: "lookup", description, parameters: z.toJSONSchema(Customer) }];
    const first = await responses.stream({ model, background, tools, input: "Who?" }).finalResponse();
    const { call_id, arguments: given } = first.output.at(-1);
    const input = [{ type: "function_call_output", call_id, output: await lookUp(JSON.parse(given)) }];
    const stream = responses.stream({ model, background, tools, input, previous_response_id: first.id });
    const second = await stream.finalResponse();
    const again = background
      ? await responses.stream({ response_id: second.id, starting_after: 2 }).finalResponse()
      : await responses.retrieve(second.id);
    return [second.output_text, again.output_text];
  },

  async typed(connection, { model }) {
    const request = { model, input: "Which?", text: { format: zodTextFormat(City, "city") } };
    const agent = new agents.Agent({ name: "Atlas", model, outputType: City });
    const output = ai.Output.object({ schema: City });
    return [
      (await sdk(connection).responses.stream(request).finalResponse()).output_parsed,
      (await runAgent(connection, agent, "Which?", { stream: true })).finalOutput,
      (await generate(connection, { model, prompt: "Which?", output })).output,
    ];
  },

  /** Two runs. `memory` says what carries the first to the second. */
  async agentLoop(connection, { model, stream, store, memory }) {
    const tools = [agents.tool({ name: "lookup", description, parameters: Customer, execute: lookUp })];
    const agent = new agents.Agent({
      name: "Clerk",
      instructions: "Be brief.",
      model,
      tools,
      modelSettings: { store },
    });
    const options = { stream };
    const client = sdk(connection);
    if (memory === "conversation") options.conversationId = (await client.conversations.create()).id;
    if (memory === "session") options.session = new agents.OpenAIConversationsSession({ client });

    const first = await runAgent(connection, agent, "Who?", options);
    if (memory === "previous") options.previousResponseId = first.lastResponseId;
    const input = memory === "history" ? [...first.history, agents.user("Sure?")] : "Sure?";
    return [first.finalOutput, (await runAgent(connection, agent, input, options)).finalOutput];
  },

  async agentHandoff(connection, { model, nextModel, stream }) {
    const tools = [agents.tool({ name: "lookup", description, parameters: Customer, execute: lookUp })];
    const billing = new agents.Agent({ name: "Billing", instructions: "You refund.", model: nextModel, tools });
    const triage = new agents.Agent({ name: "Triage", instructions: "You triage.", model, handoffs: [billing] });
    const result = await runAgent(connection, triage, "Refund me", { stream });
    return [result.lastAgent.name, result.finalOutput];
  },

  /** The library takes an approval request only from a server that its agent names. */
  async agentApproval(connection, { model, stream }) {
    const tools = [agents.hostedMcpTool({ serverLabel: "myelin", requireApproval: "always" })];
    const agent = new agents.Agent({ name: "Operator", model, tools });
    const { state, interruptions } = await runAgent(connection, agent, "Run them", { stream });
    state.approve(interruptions[0]);
    state.reject(interruptions[1]);
    return (await runAgent(connection, agent, state, { stream })).finalOutput;
  },

  /** Two calls. `memory` says what carries the first to the second. */
  async aiLoop(connection, { model, stream, store, memory }) {
    const tools = { lookup: ai.tool({ description, inputSchema: Customer, execute: lookUp }) };
    const openai = { store };
    const options = { model, stream, tools, instructions: "Be brief.", providerOptions: { openai } };
    if (memory === "conversation") openai.conversation = (await sdk(connection).conversations.create()).id;

    const opening = { role: "user", content: "Who?" };
    const first = await generate(connection, { ...options, messages: [opening] });
    if (memory === "previous") openai.previousResponseId = first.providerMetadata.openai.responseId;
    const history = memory === "history" ? [opening, ...first.responseMessages] : [];
    const second = await generate(connection, {
      ...options,
      messages: [...history, { role: "user", content: "Sure?" }],
    });
    return [first.text, second.text];
  },

  async aiApproval(connection, { model, stream }) {
    const opening = { role: "user", content: "Run them" };
    const first = await generate(connection, { model, stream, messages: [opening] });
    const content = first.content
      .filter((part) => part.type === "tool-approval-request")
      .map(({ approvalId }, index) => ({
        type: "tool-approval-response",
        approvalId,
        approved: index === 0,
        providerExecuted: true,
      }));
    const messages = [opening, ...first.responseMessages, { role: "tool", content }];
    return (await generate(connection, { model, stream, messages })).text;
  },

  /** What each library makes of one streamed request: its text, or that it threw. */
  async outcomes(connection, { model }) {
    const { responses } = sdk(connection);
    const agent = new agents.Agent({ name: "Clerk", model });
    const settled = await Promise.allSettled([
      responses.stream({ model, input: "openai" }).finalResponse(),
      runAgent(connection, agent, "agents", { stream: true }),
      generate(connection, { model, prompt: "ai", stream: true }),
    ]);
    return settled.map(({ value, reason }) =>
      reason ? { threw: reason.message } : { text: value.output_text ?? value.finalOutput ?? value.text },
    );
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { scenario, baseURL, apiKey, ...options } = JSON.parse(line);
  const reply = await scenarios[scenario]({ baseURL, apiKey }, options).then(
    (result) => ({ result }),
    (error) => ({ error: error.stack ?? JSON.stringify(error) }),
  );
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
