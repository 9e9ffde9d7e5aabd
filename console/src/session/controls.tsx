import { CircleStop, Pause, Play, SkipForward } from "lucide-react";
import type { ReactNode } from "react";
import type { ItemView } from "troupe-runtime/client";
import { sessionPath } from "../address.ts";
import { Action, type ActionProps } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import type { Look } from "../parts/basics.tsx";
import { fieldsOf, label } from "../words.ts";
import { ApprovalEdit } from "./approval-edit.tsx";
import { type Scene, useScene } from "./context.ts";

const LOOKS = new Map<string, Look>([
  ...["approve", "answer", "accept", "resolve", "resume", "replay"].map((type) => [type, "primary"] as const),
  ...["reject", "cancel", "discard"].map((type) => [type, "danger"] as const),
]);

/** They stand back, so that they are not taken for the buttons of the card above them. */
export const RUN_CONTROLS = new Map<string, Partial<ActionProps>>([
  ["cancel", { title: "Cancel the run", icon: <CircleStop /> }],
  ["pause", { icon: <Pause /> }],
  ["resume", { icon: <Play />, look: "primary" }],
  ["skip", { title: "Stop waiting", icon: <SkipForward /> }],
]);

export const RESOLUTION: Schema = {
  type: "object",
  required: ["outcome"],
  properties: {
    outcome: {
      enum: ["succeeded", "failed"],
      description: "Check in the outside system first. Failed means that nothing happened, so it may be tried again.",
    },
    output: {
      type: "string",
      format: "textOrJson",
      title: "Result",
      description: "If it succeeded: what the action would have returned, as text or JSON. Later steps may need it.",
    },
    note: { type: "string", description: "How you know. It goes on the record with your name." },
  },
};

/** The button and form of one event, for an item or else for the session. */
export function actionOf({ of, agent, send }: Scene, type: string, item?: ItemView): ActionProps {
  const event = (item && agent?.items[item.kind]?.events[type]) ?? agent?.events[type];
  const action = {
    title: label(type),
    subject: `${sessionPath(of)}/${item?.id ?? ""}`,
    description: event?.description,
    look: LOOKS.get(type),
    schema: event?.data as Schema | undefined,
    confirm: type === "discard",
    run: (data: unknown) => send({ type, item: item?.id, data }),
  };
  if (type === "resolve" && !(item && agent?.items[item.kind]?.events.resolve))
    return { ...action, schema: RESOLUTION };
  const control = item ? undefined : RUN_CONTROLS.get(type);
  if (control) return { ...action, look: "quiet", schema: undefined, ...control };
  if (type === "answer" && item?.kind === "question") {
    const { question, answer, choices } = fieldsOf(item.view);
    const options = answer === "boolean" ? [true, false] : answer === "choice" ? (choices as string[]) : undefined;
    const value = options ? { enum: options } : { type: answer === "text" ? "string" : String(answer) };
    const properties = { value: { ...value, title: "Your answer" } };
    return { ...action, description: String(question), schema: { type: "object", required: ["value"], properties } };
  }
  return action;
}

/** A button for each event in `can`, and nothing else. */
export function Controls({ can, item }: { can: readonly string[]; item?: ItemView }): ReactNode {
  const scene = useScene();
  if (can.length === 0 || !scene.agent) return null;
  return (
    <div className="row controls">
      {can.map((type) =>
        type === "edit" && item?.kind === "approval" ? (
          <ApprovalEdit key={type} item={item} action={actionOf(scene, type, item)} />
        ) : (
          <Action key={type} {...actionOf(scene, type, item)} />
        ),
      )}
    </div>
  );
}
