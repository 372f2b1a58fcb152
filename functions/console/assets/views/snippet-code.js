// The few lines that send a message to a session or an agent, for each client.

/** @import { Agent, Session } from "../api/types.js" */

/**
 * @typedef {{session: Session, agent?: undefined} | {agent: Agent, version?: number, session?: undefined}} Target
 * @typedef {{code: string, notes: (string | false | undefined)[]}} Snippet
 * @typedef {(root: string, target: Target) => Snippet} Writer `root` is the deployment's address, with no final slash.
 */

const SAMPLE_USER = "user-123";

/** A JSON string or number is also a literal of Python and of TypeScript. */
const literal = JSON.stringify;

/** @param {string} text */
const shellWord = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** What creating a session of the agent takes. @param {{agent: Agent, version?: number}} target */
function creation({ agent, version }) {
  return { agent_id: agent.id, ...(version && { agent_version: version }), ...(agent.memory && { user: SAMPLE_USER }) };
}

/** @param {object} fields */
function pythonArguments(fields) {
  return Object.entries(fields)
    .map(([name, value]) => `${name}=${literal(value)}`)
    .join(", ");
}

/** @param {object} fields */
function scriptObject(fields) {
  const pairs = Object.entries(fields).map(([name, value]) => `${name}: ${literal(value)}`);
  return `{ ${pairs.join(", ")} }`;
}

/** @param {Target} target */
function aboutUser({ agent }) {
  return agent?.memory && `This agent keeps notes on each user, so put your user's id in place of ${SAMPLE_USER}.`;
}

/** For a protocol that cannot start such a session itself. @param {string} root @param {Target & {agent: Agent}} target */
function startOnMyelin(root, target) {
  return `session = Myelin(url=${literal(`${root}/v1`)}).create_session(${pythonArguments(creation(target))})`;
}

/** @type {Writer} */
function curl(root, target) {
  const post = `curl -sS --fail-with-body -H "Authorization: Bearer $MYELIN_KEY"`;
  const session = target.agent
    ? `$(${post} "$API/sessions" \\\n  -d ${shellWord(literal(creation(target)))} | jq -r .id)`
    : target.session.id;
  return {
    code: `API=${shellWord(`${root}/v1`)}
SESSION=${session}
${post} -N \\
  "$API/sessions/$SESSION/messages/stream" -d '{"content":"Hello"}'`,
    notes: ["It prints the turn's events as they happen.", target.agent && "It needs jq.", aboutUser(target)],
  };
}

/** @type {Writer} */
function python(root, target) {
  const session = target.agent
    ? `myelin.create_session(${pythonArguments(creation(target))})["id"]`
    : literal(target.session.id);
  return {
    code: `from myelin import Myelin

myelin = Myelin(url=${literal(`${root}/v1`)})
session = ${session}
for event in myelin.stream_message(session, content="Hello"):
    if event["type"] == "agent.message":
        print(event["content"])`,
    notes: ["Install the client from Myelin's repository, as docs/clients.md there shows.", aboutUser(target)],
  };
}

/** @type {Writer} */
function typescript(root, target) {
  const session = target.agent
    ? `{ id } = await myelin.createSession(${scriptObject(creation(target))})`
    : `id = ${literal(target.session.id)}`;
  return {
    code: `import { Myelin } from "myelin-client";

const myelin = new Myelin({ url: ${literal(`${root}/v1`)} });
const ${session};
for await (const event of myelin.streamMessage(id, { content: "Hello" })) {
  if (event.type === "agent.message") console.log(event.content);
}`,
    notes: ["Install the client from Myelin's repository, as docs/clients.md there shows.", aboutUser(target)],
  };
}

/** @type {Writer} */
function aiSdk(root, target) {
  const body = target.agent ? `\n    body: ${scriptObject(creation(target))},` : "";
  return {
    code: `import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";

const chat = new Chat({
  id: ${target.agent ? "crypto.randomUUID()" : literal(target.session.id)},
  transport: new DefaultChatTransport({
    api: ${literal(`${root}/ai-sdk/chat`)},
    headers: { authorization: \`Bearer \${process.env.MYELIN_KEY}\` },${body}
  }),
});
await chat.sendMessage({ text: "Hello" });
console.log(chat.error ?? chat.lastMessage?.parts);`,
    notes: [
      "useChat takes the same options.",
      target.agent
        ? "A key must not reach a browser: create the session on your server, and give the page its id and a token, with no body."
        : "A key must not reach a browser: give the page a token for this session.",
      aboutUser(target),
    ],
  };
}

/** @param {string} vendor The client's class. @param {string} url @param {string | false} [start] Makes `session`. */
function vendorClient(vendor, url, start) {
  const imports = [`from ${vendor.toLowerCase()} import ${vendor}`, start && "from myelin import Myelin"];
  return `import os

${imports.filter(Boolean).sort().join("\n")}

client = ${vendor}(
    base_url=${literal(url)},
    api_key=os.environ["MYELIN_KEY"],
)${start ? `\n${start}` : ""}`;
}

/** @type {Writer} */
function openAi(root, target) {
  /** @param {string} options @param {string} [start] */
  const program = (options, start) => `${vendorClient("OpenAI", `${root}/openai/v1`, start)}
response = client.responses.create(${options}, input="Hello")
print(response.output_text)`;

  if (target.session) {
    const { id, agent_id, model_id } = target.session;
    // A model would lie over the agent's, and hold against its later versions.
    const options = { conversation: id.replace("ses_", "conv_"), ...(!agent_id && { model: model_id }) };
    return { code: program(pythonArguments(options)), notes: ["To OpenAI's clients, this session is a conversation."] };
  }
  if (target.version) {
    return {
      code: program(`conversation=session["id"]`, startOnMyelin(root, target)),
      notes: [
        "OpenAI's protocol cannot name a version, so Myelin's client starts the session and OpenAI's talks to it.",
        aboutUser(target),
      ],
    };
  }
  const { agent_id: model, user } = creation(target);
  return {
    code: program(pythonArguments({ model, ...(user && { user }) })),
    notes: ["The agent's id stands where a model's would.", aboutUser(target)],
  };
}

/** @type {Writer} */
function anthropic(root, target) {
  /** @param {string} start @param {string | false} [onMyelin] */
  const program = (start, onMyelin) => `${vendorClient("Anthropic", `${root}/anthropic`, onMyelin)}
${start}
with client.beta.sessions.events.stream(session_id) as stream:
    message = {"type": "user.message", "content": [{"type": "text", "text": "Hello"}]}
    client.beta.sessions.events.send(session_id, events=[message])
    for event in stream:
        if event.type == "agent.message":
            print(event.content[0].text)
        elif event.type == "session.status_idle":
            break`;

  if (target.session) {
    return {
      code: program(`session_id = ${literal(target.session.id)}`),
      notes: ["The stream starts from now, so it is opened before the message is sent."],
    };
  }
  if (target.agent.memory) {
    return {
      code: program(`session_id = session["id"]`, startOnMyelin(root, target)),
      notes: [
        "Anthropic's protocol cannot name a user, so Myelin's client starts the session and Anthropic's talks to it.",
        aboutUser(target),
      ],
    };
  }
  const id = literal(target.agent.id);
  const agent = target.version ? `{"type": "agent", "id": ${id}, "version": ${target.version}}` : id;
  return {
    code: program(`environment = client.beta.environments.create(name="plain", config={"type": "cloud"})
agent = ${agent}
session_id = client.beta.sessions.create(agent=agent, environment_id=environment.id).id`),
    notes: [
      "Create the environment once, and keep its id.",
      !target.version && "In this protocol a session stays on the version that it began with.",
    ],
  };
}

/** @type {Record<string, Writer>} */
export const WRITERS = {
  curl,
  Python: python,
  TypeScript: typescript,
  "AI SDK": aiSdk,
  OpenAI: openAi,
  Anthropic: anthropic,
};
