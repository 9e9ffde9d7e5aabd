import { z } from "zod";
import { type AnyItemKind, defineItem, type ItemKind, type ItemTypes } from "./engine.ts";

const messageData = z.object({
  role: z.enum(["user", "assistant"]),
  text: z.string(),
  /** Who wrote it, and in which roles; left out for the agent. */
  from: z.string().optional(),
  roles: z.array(z.string()).optional(),
  /** The ids of attached artifacts. */
  files: z.array(z.string()).optional(),
});

export type MessageData = z.output<typeof messageData>;

const events = { release: { from: [] }, drop: { from: [] } } as const;

export type MessageKind = ItemKind<
  ItemTypes & {
    kind: "message";
    data: MessageData;
    input: MessageData;
    state: "queued" | "sent" | "cancelled";
    events: typeof events;
    roles: never;
    view: MessageData;
  }
>;

export function defineMessage(chatRoles: readonly string[]): MessageKind {
  const show = ({ data }: { data: MessageData }): object => data;
  const kind: AnyItemKind = defineItem({
    kind: "message",
    data: messageData,
    events,
    machine: (chart) =>
      chart({
        initial: "queued",
        states: {
          queued: { on: { release: "sent", drop: "cancelled" } },
          sent: { type: "final" },
          cancelled: { type: "final" },
        },
      }),
    views: {
      ...Object.fromEntries(chatRoles.map((role) => [role, show])),
      model: ({ state, data }) => (state === "sent" ? data.text : undefined),
    },
  });
  return kind as MessageKind;
}
