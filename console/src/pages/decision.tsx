import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { JournalEntry, ListEntry } from "troupe-runtime/client";
import { useViewer } from "../identity/viewer.tsx";
import { Loaded, Notice, Time } from "../parts/basics.tsx";
import { fieldsOf, type Tone } from "../words.ts";

const RECENT_ENTRIES = 200;

/** Whether this entry of the session's journal is what took the need off the list. */
function settles({ event, effect: reported }: JournalEntry, need: ListEntry): boolean {
  const { need: kind, effect, item, seq } = fieldsOf(need.summary);
  const data = fieldsOf(event.data);
  if (kind === "failedEvent") return ["retryEvent", "dismissEvent"].includes(event.type) && (data.seq ?? seq) === seq;
  if (kind === "unknown")
    return event.type === "resolve"
      ? (data.effect ?? effect) === effect && (event.item ?? item) === item
      : reported === effect;
  return event.sender !== undefined && !event.type.startsWith("audit.read");
}

function describe({ event, error }: JournalEntry): [text: string, tone: Tone] {
  const by = event.sender?.sub;
  const { outcome } = fieldsOf(event.data);
  if (by === undefined) return ["The outcome arrived by itself.", "plain"];
  if (event.type === "resolve") return [`${by} resolved it${outcome ? ` as ${outcome}` : ""}.`, "plain"];
  if (event.type === "dismissEvent") return [`${by} dismissed it.`, "plain"];
  if (event.type !== "retryEvent") return [`The latest event is “${event.type}”, from ${by}.`, "plain"];
  return error ? [`${by} retried it, and it failed again.`, "bad"] : [`${by} retried it, and it was applied.`, "good"];
}

/** Says what took a need off the attention list, from the session's journal: leaving the list is no success by itself. */
export function Decision({ need }: { need: ListEntry }): ReactNode {
  const session = useViewer().client.session(need.agent, need.session);
  const query = useQuery({
    queryKey: ["decision", need.agent, need.session, need.item],
    staleTime: "static",
    async queryFn() {
      const { seq } = await session.view({ limit: 0 });
      const { entries } = await session.journal({ after: Math.max(0, seq - RECENT_ENTRIES), limit: RECENT_ENTRIES });
      return entries.findLast((entry) => settles(entry, need)) ?? null;
    },
  });
  return (
    <Loaded query={query}>
      {(entry) => {
        if (!entry) return null;
        const [text, tone] = describe(entry);
        return (
          <Notice tone={tone}>
            {text} <Time at={entry.at} />
          </Notice>
        );
      }}
    </Loaded>
  );
}
