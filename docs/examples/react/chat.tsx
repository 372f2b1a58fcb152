// A chat page that holds only a session's token. Open it as `#api=…/ai-sdk/chat&session=ses_…&token=…`.
import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart, type UIMessage } from "ai";
import { lastAssistantMessageIsCompleteWithApprovalResponses as sendAutomaticallyWhen } from "ai";
import { createRoot } from "react-dom/client";

const { api, session, token } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const headers = { authorization: `Bearer ${token}` };
const transport = new DefaultChatTransport({ api, headers });
// The SDK's own `stop` only disconnects. This ends the turn, and its stream with it.
const stop = () => fetch(`${api}/${session}/stop`, { method: "POST", headers });

function Page({ messages }: { messages: UIMessage[] }) {
  const chat = useChat({ id: session, messages, transport, resume: true, sendAutomaticallyWhen });
  const busy = chat.status === "submitted" || chat.status === "streaming";

  function show(part: UIMessage["parts"][number], key: number) {
    if (part.type === "text") return <p key={key}>{part.text}</p>;
    if (part.type === "file") return <a key={key} href={part.url}>{`${part.providerMetadata?.myelin.filename}`}</a>;
    if (!isToolUIPart(part)) return null;
    const decide = (approved: boolean) => chat.addToolApprovalResponse({ id: part.approval!.id, approved });
    return (
      <pre key={key}>
        {getToolName(part)} {JSON.stringify(part.input)} {part.state}
        {part.state === "approval-requested" && <button onClick={() => decide(true)}>Approve</button>}
        {part.state === "approval-requested" && <button onClick={() => decide(false)}>Deny</button>}
      </pre>
    );
  }

  return (
    <form action={(form) => void chat.sendMessage({ text: String(form.get("text")) })}>
      {chat.messages.map(({ id, role, parts }) => <article key={id} className={role}>{parts.map(show)}</article>)}
      {chat.error && <p role="alert">{chat.error.message}</p>}
      <input name="text" aria-label="Message" required />
      <button disabled={busy}>Send</button>
      <button disabled={!busy} type="button" onClick={stop}>Stop</button>
    </form>
  );
}

const root = createRoot(document.getElementById("root")!);
const history = await fetch(`${api}/${session}/messages`, { headers });
root.render(history.ok ? <Page {...await history.json()} /> : <p role="alert">{await history.text()}</p>);
