import { type ReactNode, useDeferredValue } from "react";
import type { ItemView, ProvisionalText } from "troupe-runtime/client";
import { useUnsent } from "troupe-runtime/react";
import { sessionPath } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Badge, Time } from "../parts/basics.tsx";
import { Boundary } from "../parts/boundary.tsx";
import { onDemand } from "../parts/on-demand.tsx";
import { counted, fieldsOf, label } from "../words.ts";
import { titleOf } from "./bodies.tsx";
import { useScene } from "./context.ts";

const Markdown = onDemand(() => import("../parts/markdown.tsx"));

/** Of reasoning or progress, only the end is of interest. */
const SHOWN_CHARACTERS = 600;

interface MessageView {
  readonly role: "user" | "assistant";
  readonly text: string;
  readonly from?: string;
  readonly roles?: readonly string[];
  readonly files?: readonly string[];
}

function ModelText({ text }: { text: string }): ReactNode {
  const plain = <p className="text">{text}</p>;
  return (
    <Boundary fallback={plain}>
      <Markdown text={text} fallback={plain} />
    </Boundary>
  );
}

/** The agent's name is marked as such, so that no person can pass for it by taking its name. */
function AgentName(): ReactNode {
  return (
    <>
      <strong>{label(useScene().of.agent)}</strong>
      <span>Agent</span>
    </>
  );
}

export function Message({ item }: { item: ItemView }): ReactNode {
  const { role, text, from, roles = [], files = [] } = item.view as MessageView;
  const isOwn = from === useViewer().me.sub;
  return (
    <div className={isOwn ? "message own" : "message"}>
      <header>
        {role === "assistant" ? (
          <AgentName />
        ) : (
          <>
            <strong>{from}</strong>
            <span>{roles.map(label).join(", ")}</span>
          </>
        )}
        <Time at={item.at} />
        {item.state !== "sent" && <Badge state={item.state} />}
      </header>
      <div className="bubble">
        {role === "assistant" ? <ModelText text={text} /> : <p className="text">{text}</p>}
        {files.length > 0 && <p className="muted small">With {counted(files.length, "file")}</p>}
      </div>
    </div>
  );
}

/** The viewer's messages to this session that are on their way. The page's banner takes over if one gets stuck. */
export function Sending(): ReactNode {
  const events = `${sessionPath(useScene().of)}/events`;
  return useUnsent(useViewer().outbox)
    .filter(({ path, body, state }) => state === "sending" && path === events && fieldsOf(body).type === "message")
    .map(({ key, body }) => (
      <div key={key} className="message own sending">
        <header>Sending…</header>
        <div className="bubble text">{String(fieldsOf(fieldsOf(body).data).text)}</div>
      </div>
    ));
}

/** Text that is not stored yet: the model's answer or its reasoning, or the progress of the call `source`. */
export function Provisional({ of: { channel, text }, source }: { of: ProvisionalText; source?: ItemView }): ReactNode {
  if (!source && channel === undefined) return <Draft text={text} />;
  return (
    <div className="line">
      <strong>{source ? `Progress of ${titleOf(source)}` : label(channel ?? "")}</strong>
      <p className="text">{text.slice(-SHOWN_CHARACTERS)}</p>
    </div>
  );
}

/** Screen readers wait for the committed message. */
function Draft({ text }: { text: string }): ReactNode {
  return (
    <div className="message draft" aria-hidden>
      <header>
        <AgentName />
        <span>writing…</span>
      </header>
      <div className="bubble">
        <ModelText text={useDeferredValue(text)} />
      </div>
    </div>
  );
}
