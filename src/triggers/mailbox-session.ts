import { z } from "zod";
import { defineSession } from "../agent/engine.ts";

export const MAILBOX = "_mailbox";

const position = z.object({
  /** The server renumbers its messages when this changes. Left out until the mailbox has first been read. */
  uidValidity: z.string().optional(),
  uid: z.number().default(0),
  /** When the newest message that was taken arrived, or else when the trigger first ran. */
  arrivedAt: z.number().default(0),
});

export type MailboxPosition = z.output<typeof position>;

/** Remembers how far an e-mail trigger has read, for every node. Each event replies with the position. */
export const mailboxSession = defineSession({
  name: MAILBOX,
  description: "How far an e-mail trigger has read.",
  roles: {},
  state: position,
  events: { begin: { from: [], data: z.object({ at: z.number() }) }, read: { from: [], data: position } },
  on: {
    begin(step, { data }) {
      if (step.state.arrivedAt === 0) step.setState({ arrivedAt: data.at });
      step.reply(step.state);
    },
    read(step, { data }) {
      const { uidValidity, uid, arrivedAt } = step.state;
      // A slower node must not take the position back.
      if (data.uidValidity !== uidValidity || data.uid > uid)
        step.setState({ ...data, arrivedAt: Math.max(arrivedAt, data.arrivedAt) });
      step.reply(step.state);
    },
  },
  views: { operator: ({ data }) => data },
});
