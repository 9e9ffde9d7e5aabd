import { Flag, MessageSquare, Wrench } from "lucide-react";
import { memo, type ReactNode } from "react";
import type { ItemView } from "troupe-runtime/client";
import { Badge, State, Time } from "../parts/basics.tsx";
import { Boundary } from "../parts/boundary.tsx";
import { useFocusKeeper } from "../parts/focus.ts";
import { isBlank, Value } from "../parts/value.tsx";
import { useSettings } from "../settings.ts";
import { counted, duration, fieldsOf, figure } from "../words.ts";
import { Body, titleOf } from "./bodies.tsx";
import { useScene } from "./context.ts";
import { Controls } from "./controls.tsx";
import { Message } from "./message.tsx";
import { Why } from "./why.tsx";

/** One item as this viewer sees it. Only an item that changed is drawn again. */
export const Item = memo(function Item({ item, title }: { item: ItemView; title?: string }): ReactNode {
  const { ownCards } = useSettings();
  const { of } = useScene();
  const view = fieldsOf(item.view);
  if (!ownCards.has(item.kind) && !ownCards.has(`${of.agent}/${item.kind}`)) {
    if (item.kind === "message" && typeof view.text === "string") return <Message item={item} />;
    if (item.kind === "run" && view.outcome) return <RunEnd item={item} />;
    if ((item.view === null || item.kind === "toolCall") && item.can.length === 0)
      return <Line item={item} title={title} />;
  }
  return <Card item={item} title={title} />;
});

/** `children` go below the title, as where the item comes from does in the inbox. */
export function Card({
  item,
  title = titleOf(item),
  children,
}: {
  item: ItemView;
  title?: string;
  children?: ReactNode;
}): ReactNode {
  const { of, send } = useScene();
  const { ownCards } = useSettings();
  const Own = ownCards.get(`${of.agent}/${item.kind}`) ?? ownCards.get(item.kind);
  const standard = <Body item={item} />;
  const keepsFocus = useFocusKeeper(item.can.join());
  return (
    <article {...keepsFocus} className={item.can.length > 0 ? "card asks" : "card"} aria-label={title}>
      <header className="row">
        <h2>{title}</h2>
        <State of={item} />
        <span className="push muted small text">
          {item.by && `${item.by} · `}
          <Time at={item.at} />
        </span>
        <Why item={item} />
      </header>
      {children}
      {Own && item.view !== null ? (
        <Boundary fallback={standard}>
          <Own item={item} send={(type, data) => send({ type, item: item.id, data })} />
        </Boundary>
      ) : (
        standard
      )}
      <Controls can={item.can} item={item} />
    </article>
  );
}

function Line({ item, title = titleOf(item) }: { item: ItemView; title?: string }): ReactNode {
  const { input, output, error } = fieldsOf(item.view);
  const details = typeof item.view === "string" ? item.view : { input, output, error };
  return (
    <div className="line">
      <div className="row">
        {item.kind === "toolCall" ? <Wrench /> : item.kind === "message" ? <MessageSquare /> : <Flag />}
        <span className="text">
          {title}
          {item.kind === "message" && item.by && ` from ${item.by}`}
        </span>
        <State of={item} />
        <Why item={item} />
      </div>
      {!isBlank(details) && (
        <details open={typeof details === "string"}>
          <summary>Details</summary>
          <Value value={details} />
        </details>
      )}
    </div>
  );
}

function RunEnd({ item }: { item: ItemView }): ReactNode {
  const run = item.view as {
    outcome: string;
    turns: number;
    durationMs: number;
    inputTokens: number;
    outputTokens: number;
    cost: number;
  };
  return (
    <div className="line">
      <div className="row">
        <Flag /> Run <Badge state={run.outcome} />
        {counted(run.turns, "turn")} · {counted(run.inputTokens + run.outputTokens, "token")} ·{" "}
        {duration(run.durationMs)}
        {run.cost > 0 && ` · cost ${figure(run.cost)}`}
      </div>
    </div>
  );
}
