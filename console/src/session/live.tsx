import { useMutation } from "@tanstack/react-query";
import { MessagesSquare } from "lucide-react";
import { type ReactNode, useEffect, useMemo } from "react";
import { type SessionState, useSession } from "troupe-runtime/react";
import { type Ref, sessionPath } from "../address.ts";
import { Form } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import { useAgent, useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Empty, Failure, Loading, Notice, State } from "../parts/basics.tsx";
import { isBlank, Value } from "../parts/value.tsx";
import { fieldsOf, isFields, label } from "../words.ts";
import { Composer } from "./composer.tsx";
import { type Scene, useScene } from "./context.ts";
import { actionOf, Controls, RUN_CONTROLS } from "./controls.tsx";
import { Item } from "./item.tsx";
import { Provisional, Sending } from "./message.tsx";
import { Overtaken } from "./overtaken.tsx";

/** Events that the page's header and the list of what needs attention offer. */
export const HOUSEKEEPING = [
  "addMember",
  "removeMember",
  "addCapability",
  "removeCapability",
  "retryEvent",
  "dismissEvent",
];
const isControl = (type: string): boolean => RUN_CONTROLS.has(type) || type === "resolve";

const INLINE_FIELDS = 5;
const isShort = (schema: Schema | undefined): boolean =>
  schema !== undefined && Object.keys(schema.properties ?? {}).length <= INLINE_FIELDS;

export function useLive(of: Ref): { live: SessionState; scene: Scene } {
  const live = useSession(useViewer().client, of.agent, of.session);
  const { data: agent, refetch } = useAgent(of.agent, of.session);
  const { send, status } = live;
  // A deploy breaks the stream, and may change the forms.
  useEffect(() => (status === "reconnecting" ? () => void refetch() : undefined), [status, refetch]);
  const scene = useMemo(
    () => ({ of: { agent: of.agent, session: of.session }, agent, send }),
    [of.agent, of.session, agent, send],
  );
  return { live, scene };
}

export function Status({ live: { status, session } }: { live: SessionState }): ReactNode {
  return (
    <span className="row" role="status">
      {session && <State of={session} />}
      {status === "reconnecting" && <Badge state="Reconnecting…" tone="wait" />}
    </span>
  );
}

export function LiveView({ live, suggestion }: { live: SessionState; suggestion?: string }): ReactNode {
  const scene = useScene();
  const { agent } = scene;
  const { status, session, texts, error } = live;
  const older = useMutation({ mutationFn: live.loadOlder });
  if (status === "closed") return <Failure error={error} />;
  if (status === "connecting") return <Loading />;

  const starts = !session && agent?.canStart === true;
  const opening = starts && !agent.input ? Object.keys(agent.events).filter((type) => !isControl(type)) : [];
  const can = (session?.can ?? opening).filter((type) => type !== "message" && !HOUSEKEEPING.includes(type));
  const chats = agent?.events.message !== undefined && (session !== undefined || opening.length > 0);
  // Someone who has just one thing to do gets its form, not a button that opens it, unless it would crowd out the items.
  const [only = ""] = can;
  const sole = !chats && can.length === 1 && !isControl(only) && isShort(agent?.events[only]?.data);
  const items = session?.items ?? [];
  return (
    <div className="session">
      {starts && agent.input && (
        <div className="card start-form">
          <Form title="Start" schema={agent.input as Schema} run={live.start} />
        </div>
      )}
      {sole && (
        <div className="card inline-form">
          <h2>{label(only)}</h2>
          <Form key={only} {...actionOf(scene, only)} subject={`${sessionPath(scene.of)}/${only}`} title="Send" />
        </div>
      )}
      <div
        className="scroller"
        role="log"
        aria-label={`Items of ${scene.of.session} for ${agent?.roles.join(", ")}`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a keyboard must be able to reach it
        tabIndex={0}
      >
        {items.length + texts.length === 0 && !session?.next ? (
          <Empty icon={MessagesSquare} title="Nothing here yet">
            {chats
              ? "Write the first message below."
              : session || starts
                ? "Whatever you may see appears here as it happens."
                : "This session has not started, or it is not yours to see."}
          </Empty>
        ) : (
          <div className="items">
            {session?.next && (
              <Button disabled={older.isPending} onClick={() => older.mutate()}>
                Show earlier items
              </Button>
            )}
            <Failure error={older.error} />
            {items.map((item) => (
              <Item key={item.id} item={item} />
            ))}
            {texts.map((text) => (
              <Provisional
                key={`${text.stream}/${text.channel}`}
                of={text}
                source={items.find(({ id }) => id === text.item)}
              />
            ))}
          </div>
        )}
      </div>
      <Sending />
      <Overtaken items={items} />
      <SessionFacts view={session?.view} />
      {!sole && <Controls can={can} />}
      {chats && (
        <Composer ready={session?.can.includes("message") ?? true} suggestion={session ? undefined : suggestion} />
      )}
    </div>
  );
}

/** The view of the session itself: why it stopped, its result and its state. */
export function SessionFacts({ view }: { view: unknown }): ReactNode {
  const { error, paused, ...fields } = fieldsOf(view);
  const {
    step,
    code,
    message = step && `The step “${step}” failed: ${label(String(code)).toLowerCase()}.`,
  } = fieldsOf(error ?? paused);
  const shown =
    !isFields(view) || ((error ?? paused) !== undefined && message === undefined)
      ? view
      : Object.fromEntries(Object.entries(fields).filter(([, part]) => !isBlank(part)));
  return (
    <>
      {message !== undefined && <Notice tone="bad">{String(message)}</Notice>}
      {!isBlank(shown) && (
        <details className="facts" open={fields.result !== undefined}>
          <summary>About this session</summary>
          <Value value={shown} />
        </details>
      )}
    </>
  );
}
