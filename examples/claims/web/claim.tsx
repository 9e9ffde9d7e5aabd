import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, type UIMessage } from "ai";
import { type SubmitEvent, useEffect } from "react";
import type { Client } from "troupe-runtime/client";
import { useSession } from "troupe-runtime/react";

type Message = UIMessage<unknown, never, { payOut: { input: { amount: number }; output: string } }>;

const CHAT = "/v1/agents/claims/chat";
const STANDING: Readonly<Record<string, string>> = {
  "output-available": "paid",
  "output-denied": "rejected",
  "output-error": "not paid",
};

export function Claim({ client, id, canWrite }: { client: Client; id: string; canWrite: boolean }) {
  const { messages, status, error, sendMessage, setMessages, resumeStream, addToolApprovalResponse } = useChat<Message>(
    {
      id,
      transport: new DefaultChatTransport({ api: `/troupe${CHAT}` }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    },
  );

  // A claim also moves on without this page, as when an adjuster decides. The stored history then has the news.
  const seq = useSession(client, "claims", id).session?.seq;
  const isStreaming = status === "submitted" || status === "streaming";
  useEffect(() => {
    if (seq === undefined || isStreaming) return;
    const stale = new AbortController();
    client
      .request<Message[]>("GET", `${CHAT}/${encodeURIComponent(id)}`, { signal: stale.signal })
      .then((history) => {
        setMessages(history);
        return resumeStream();
      })
      .catch((failure: unknown) => stale.signal.aborted || reportError(failure));
    return () => stale.abort();
  }, [client, id, seq, isStreaming, setMessages, resumeStream]);

  function send(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    const { text, photo } = form.elements as HTMLFormControlsCollection & Record<"text" | "photo", HTMLInputElement>;
    void sendMessage({ text: text.value, files: photo.files ?? undefined });
    form.reset();
  }

  function show(part: Message["parts"][number], at: number) {
    if (part.type === "text") return <p key={at}>{part.text}</p>;
    if (part.type === "file") return <img key={at} src={part.url} alt={part.filename} />;
    if (part.type !== "tool-payOut") return undefined;
    const decide = (approved: boolean) => part.approval && addToolApprovalResponse({ id: part.approval.id, approved });
    const isWaiting = part.state === "approval-requested" || part.toolMetadata?.state === "awaitingApproval";
    return (
      <p key={at} className="payout">
        Payout of {part.input?.amount} euros: {STANDING[part.state] ?? (isWaiting ? "waits for approval" : "under way")}{" "}
        {part.state === "approval-requested" && (
          <>
            <button type="button" onClick={() => decide(true)}>
              Approve
            </button>{" "}
            <button type="button" onClick={() => decide(false)}>
              Reject
            </button>
          </>
        )}
      </p>
    );
  }

  return (
    <section aria-live="polite">
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map(show)}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      {canWrite && (
        <form onSubmit={send}>
          <input
            name="text"
            aria-label="Message"
            placeholder="A tree fell on my car. The repair is 1,200 euros."
            required
          />
          <input name="photo" aria-label="Photo" type="file" accept="image/*" />
          <button type="submit" disabled={isStreaming}>
            Send
          </button>
        </form>
      )}
    </section>
  );
}
