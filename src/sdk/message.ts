import { z } from "zod";
import { type AnyItemKind, defineItem, type ItemKind, type ItemTypes } from "../engine.ts";

const messageData = z.object({
  role: z.enum(["user", "assistant"]),
  text: z.string(),
  /** Who wrote it, and in which roles; left out for the agent. */
  from: z.string().optional(),
  roles: z.array(z.string()).optional(),
  /** The ids of attached artifacts. */
  files: z.array(z.string()).optional(),
  begins: z.enum(["queued", "cancelled"]).optional(),
});

export type MessageData = z.output<typeof messageData>;

const events = { release: { from: [] }, drop: { from: [] } } as const;

export type MessageKind = ItemKind<
  ItemTypes & {
    kind: "message";
    data: MessageData;
    input: MessageData;
    state: "new" | "queued" | "sent" | "cancelled";
    events: typeof events;
    roles: never;
    view: Omit<MessageData, "begins">;
  }
>;

export function defineMessage(chatRoles: readonly string[]): MessageKind {
  const show = ({ data }: { data: MessageData }): object => (data.begins ? { ...data, begins: undefined } : data);
  const kind: AnyItemKind = defineItem({
    kind: "message",
    data: messageData,
    events,
    machine: (chart) =>
      chart({
        initial: "new",
        states: {
          new: {
            always: [
              { guard: ({ context }) => context.begins === undefined, target: "sent" },
              { guard: ({ context }) => context.begins === "queued", target: "queued" },
              { target: "cancelled" },
            ],
          },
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
