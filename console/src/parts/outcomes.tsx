/** The banner of what has not been sent, and of refusals whose own place on the page has gone. */
import { useQueryClient } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import type { UnsentRequest } from "troupe-runtime/client";
import { useUnsent } from "troupe-runtime/react";
import { type Ref, sessionLink } from "../address.ts";
import { useRefusals, useViewer } from "../identity/viewer.tsx";
import { fieldsOf, label } from "../words.ts";
import { Button, Time } from "./basics.tsx";
import { isBlank, Value } from "./value.tsx";

export function Outcomes(): ReactNode {
  const { outbox } = useViewer();
  const { refusals, dismiss } = useRefusals();
  const unsent = useUnsent(outbox)
    .filter(({ state }) => state !== "sending")
    .toSorted((a, b) => a.at - b.at);
  if (unsent.length + refusals.length === 0) return null;
  return (
    <section className="outcomes" aria-label="Not done">
      {refusals.map((refusal) => (
        <div key={refusal.id} className="notice pinned" data-tone="bad" role="alert">
          <p className="text">
            <strong>{refusal.title} did not go through.</strong> {refusal.error.message}
          </p>
          <Button look="quiet" onClick={() => dismiss(refusal)}>
            Dismiss
          </Button>
        </div>
      ))}
      {unsent.map((request) => (
        <Unsent key={request.key} request={request} />
      ))}
    </section>
  );
}

function sessionOf(path: string): Ref | undefined {
  const [, agent, session] = /^\/v1\/agents\/([^/]+)\/sessions\/([^/]+)/.exec(path)?.map(decodeURIComponent) ?? [];
  return agent && session ? { agent, session } : undefined;
}

function Unsent({ request: { key, method, path, body, at, state, error } }: { request: UnsentRequest }): ReactNode {
  const { outbox } = useViewer();
  const queries = useQueryClient();
  // A request that an earlier page left behind has no caller to reload the page once it is through.
  useEffect(() => () => void queries.invalidateQueries(), [queries]);
  const { type, data } = fieldsOf(body);
  const isEvent = path.endsWith("/events");
  const verb = method === "DELETE" ? "remove" : decodeURIComponent(path.split("/").at(-1) ?? "");
  const content = isEvent ? (type === "message" ? fieldsOf(data).text : data) : body;
  const session = sessionOf(path);
  const isRefused = state === "refused";
  return (
    <div className="notice stack" data-tone={isRefused ? "bad" : "wait"} role="alert">
      <div className="row">
        <p className="text">
          <strong>
            {isRefused ? "Refused" : "Not sent"}: {label(isEvent ? String(type) : verb)}
          </strong>{" "}
          {session && <a href={sessionLink(session)}>{session.session}</a>} <Time at={at} />
        </p>
        <span className="push" />
        {!isRefused && <Button onClick={() => outbox.resend(key)}>Try again</Button>}
        <Button
          title={isRefused ? undefined : "It may have reached the server all the same."}
          onClick={() => outbox.discard(key)}
        >
          {isRefused ? "Dismiss" : "Stop trying"}
        </Button>
      </div>
      {isRefused && <p className="text">{error}</p>}
      {!isBlank(content) && <Value value={content} />}
    </div>
  );
}
