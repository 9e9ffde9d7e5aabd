/** Decides what in a session is worth telling people. */
import { z } from "zod";
import type { ApprovalData } from "../approval.ts";
import {
  type AnyItemKind,
  type Duration,
  defineItem,
  type ItemChange,
  type RuntimeEvent,
  type Step,
  toMs,
} from "../engine.ts";
import type { Feature } from "../feature.ts";
import { actingAs, awaitedItems, memory } from "../run.ts";
import type { NotificationType } from "./notification.ts";
import { NOTIFY, type Notifier } from "./notifier.ts";

const OPERATOR = ["operator"];

/** The items that a person stopped waiting for. */
const skipped = memory<readonly string[]>("skipped", []);

export interface NotificationSetup {
  readonly notifier: Notifier;
  readonly remindBefore: Duration | undefined;
  /** The kinds of item that can be work in the background. */
  readonly kinds: readonly AnyItemKind[];
  readonly starters: readonly string[];
}

export function notifications({ notifier, remindBefore = "1h", kinds, starters }: NotificationSetup): Feature {
  const leadMs = toMs(remindBefore, "`remindBefore`");
  const waitable = new Map(kinds.filter((kind) => kind.holdsModel).map((kind) => [kind.kind, kind]));
  const tell = (step: Step, type: NotificationType, text: string, roles: readonly string[], item?: string): void =>
    notifier.send(step, { type, text: `${step.address.agent}: ${text}`, roles, item, for: actingAs(step).sub });

  const reminder = defineItem({
    kind: "reminder",
    data: z.object({ approval: z.string(), tool: z.string(), from: z.array(z.string()), inMs: z.number() }),
    events: { drop: { from: [] } },
    actions: {
      remind: ({ step, data }) =>
        tell(step, "approvalExpiring", `the approval of ${data.tool} is about to expire.`, data.from, data.approval),
    },
    machine: (chart) =>
      chart(
        {
          initial: "set",
          states: {
            set: { after: { due: "sent" }, on: { drop: "dropped" } },
            sent: { type: "final", entry: "remind" },
            dropped: { type: "final" },
          },
        },
        { delays: { due: ({ context }) => context.inMs } },
      ),
  });

  function approvalChanged(step: Step, { item: { id, state, data }, before }: ItemChange): void {
    const { tool, from, waitMs, lateFact } = data as ApprovalData;
    if (state === "pending" && !before) {
      tell(step, "approvalWaiting", `${tool} waits for approval.`, from, id);
      if (waitMs) step.add(reminder.create({ approval: id, tool, from, inMs: Math.max(waitMs - leadMs, waitMs / 2) }));
    } else if (state === "pending" && before) {
      const added = from.filter((role) => !(before.data as ApprovalData).from.includes(role));
      if (added.length > 0) tell(step, "approvalEscalated", `the approval of ${tool} has escalated.`, added, id);
    } else if (state !== "pending" && before?.state === "pending") {
      const set = step.open(reminder).find((other) => other.data.approval === id);
      if (set) step.tell(reminder, set.id, { type: "drop" });
    }
    if (lateFact && lateFact.seq !== (before?.data as ApprovalData | undefined)?.lateFact?.seq)
      tell(step, "lateFact", `"${lateFact.type}" came after ${tool} had started.`, [...from, ...OPERATOR], id);
  }

  function workChanged(step: Step, kind: AnyItemKind, { item, before }: ItemChange): void {
    if (item.open || !before?.open) return;
    const wasSkipped = skipped.get(step).includes(item.id);
    if (wasSkipped || !kind.holdsModel?.(before))
      tell(step, "backgroundEnded", `the ${item.kind} has ended: ${item.state}.`, starters, item.id);
  }

  return {
    name: "notifications",
    items: [reminder],
    effects: notifier.effects,
    on: {
      skip(step) {
        const awaited = awaitedItems(step.state);
        const open = [...waitable.values()].flatMap((kind) => step.open(kind));
        skipped.set(
          step,
          open.map(({ id }) => id).filter((id) => !awaited.includes(id)),
        );
      },
      "effect.unknown"(step, event) {
        const { name, item } = (event as Extract<RuntimeEvent, { type: "effect.unknown" }>).data;
        if (name.split(".")[0] !== NOTIFY)
          tell(step, "outcomeUnknown", "nobody knows whether an action happened.", OPERATOR, item);
      },
    },
    onItems(step, changes) {
      for (const change of changes) {
        const { item, before } = change;
        const kind = waitable.get(item.kind);
        if (kind) workChanged(step, kind, change);
        else if (item.kind === "approval") approvalChanged(step, change);
        else if (item.kind === "question" && !before)
          tell(step, "questionWaiting", "a question waits for an answer.", (item.data as ApprovalData).from, item.id);
      }
    },
    onRunEnd(step, { trigger, as }, { outcome }) {
      if (outcome !== "failed" && outcome !== "declined") return;
      const what = outcome === "failed" ? "failed" : "declined to act";
      const text = `${step.address.agent}: a run ${what} (trigger: ${trigger.name ?? trigger.type}).`;
      const type = outcome === "failed" ? "runFailed" : "runDeclined";
      notifier.send(step, { type, text, roles: [...starters, ...OPERATOR], for: as.sub });
    },
  };
}
