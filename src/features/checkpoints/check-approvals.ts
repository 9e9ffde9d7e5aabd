import type { SessionDump } from "../../actors/transfer.ts";
import type { ApprovalData } from "../../agent/approval.ts";
import { type ItemRecord, stateName } from "../../machines/records.ts";
import type { SessionDefinition } from "../../machines/session.ts";
import type { SessionState } from "../../machines/state.ts";
import { transition } from "../../machines/transition.ts";
import { upgrade } from "../../machines/upgrade.ts";
import { frozen } from "../../store/reader.ts";
import { latestItems } from "./dump-rules.ts";

/**
 * Says which approvals this definition would ask for again, or end, when it first loads the session. It takes that very
 * step and keeps nothing of it, so the answer cannot differ from what the deploy does. It quotes no input.
 */
export function approvalsThatFall(
  definition: SessionDefinition,
  dump: SessionDump,
  state: SessionState,
  now: number,
): string[] {
  if ([...state.openIds("toolCall")].length === 0) return [];
  const closed = [...latestItems(dump.journal).values()].filter((item) => !item.open);
  const items = new Map(closed.map((item) => [item.id, upgrade(definition, frozen(item))]));
  const loaded = { items, facts: { since: 0, events: [] }, members: state.origin.members, lastStepAt: now };
  const step = transition({ definition, address: dump.address, state, loaded, now }, { kind: "woke" });
  const changed = "entry" in step ? (step.entry.items ?? []).filter(({ kind }) => kind === "approval") : [];
  const dataOf = ({ data }: ItemRecord): ApprovalData => data as ApprovalData;
  const asked = changed.filter(({ id }) => !state.open.has(id));
  const fallen = changed.filter(({ id, value }) => state.open.has(id) && stateName(value) === "invalidated");
  const ended = fallen.filter((old) => !asked.some((item) => dataOf(item).call === dataOf(old).call));
  return [
    ...asked.map(dataOf).map(({ replaces, call, tool, from, quorum }) => {
      const of = `of ${from.join(" or ")}, with a quorum of ${quorum}`;
      return replaces === undefined
        ? `The waiting call "${call}" of "${tool}" would now need the approval ${of}.`
        : `The approval "${replaces}" of "${tool}" would be asked again, ${of}.`;
    }),
    ...ended.map((old) => `The approval "${old.id}" of "${dataOf(old).tool}" would end, and its call would not run.`),
  ];
}
