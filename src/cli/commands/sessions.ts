import { numberArgument } from "../../http/command.ts";
import { table } from "../../http/terminal.ts";
import { type CliCommand, command, jsonArgument } from "../command.ts";
import { renderView } from "../rendering.ts";

export const sessionCommands: readonly CliCommand[] = [
  command({
    usage: "chat <agent> [session]",
    summary: "Talk to an agent, in a new session or a named one.",
    options: { "--input <json>": "Start the session with this input." },
    role: "starter",
    async run({ args, options, connect }) {
      const input = jsonArgument("--input", options.input);
      const { chat } = await import("../chat.ts");
      await chat(await connect(), { ...args, input, json: options.json });
    },
  }),
  command({
    usage: "start <agent> <session> [input]",
    summary: "Start a session, with its input as JSON.",
    role: "starter",
    async run({ args, print, connect }) {
      const input = jsonArgument("The input", args.input);
      const receipt = await (await connect()).session(args.agent, args.session).start(input);
      print(receipt, `Stored at position ${receipt.seq}.`);
    },
  }),
  command({
    usage: "send [agent] [session] [type] [data]",
    summary: "Send an event to a session or an item. For a topic: send --topic KEY <type> [data].",
    options: {
      "--item <id>": "The item that the event is for.",
      "--topic <key>": "Send it to every subscriber of this business key.",
      "--key <key>": "An idempotency key, which makes it safe to run the command again.",
      "--wait": "Print the view once no model or tool call is in flight.",
    },
    role: "starter",
    async run({ args, options: { item, topic, key, wait }, print, connect }) {
      const words = Object.values(args).filter((word) => word !== undefined);
      const [type, text, ...extra] = words.slice(topic === undefined ? 2 : 0);
      if (type === undefined || extra.length > 0 || (topic !== undefined && (item || wait))) {
        throw new Error("Use `send <agent> <session> <type> [data]`, or `send --topic KEY <type> [data]`.");
      }
      const isWords = type === "message" && text !== undefined && !text.trim().startsWith("{");
      const event = { type, data: isWords ? { text } : jsonArgument("The event's data", text) };
      const client = await connect();
      if (topic !== undefined) {
        const result = await client.publish(topic, event, { key });
        return print(result, `Delivered to ${result.delivered} ${result.delivered === 1 ? "session" : "sessions"}.`);
      }
      const session = client.session(args.agent as string, args.session as string);
      if (wait) {
        const view = await session.ask({ ...event, item }, { key });
        return print(view, renderView(view));
      }
      const receipt = await session.send({ ...event, item }, { key });
      print(receipt, `Stored at position ${receipt.seq}.`);
    },
  }),
  command({
    usage: "sessions <agent>",
    summary: "List an agent's sessions, newest first.",
    options: {
      "--state <state>": "Only those in this state.",
      "--prefix <text>": "Only ids that start with this.",
      "--limit <n>": "How many. The default is 100.",
      "--cursor <cursor>": "Go on from an earlier page.",
    },
    role: "operator",
    async run({ args, options: { state, prefix, limit, cursor }, print, connect }) {
      const page = await (await connect()).sessions(args.agent, {
        state,
        prefix,
        cursor,
        limit: numberArgument("--limit", limit),
      });
      const rows = page.sessions.map((it) => [it.id, it.state, it.seq, new Date(it.createdAt).toISOString()]);
      const list = rows.length > 0 ? table([["SESSION", "STATE", "POSITION", "STARTED"], ...rows]) : "No sessions.";
      print(page, page.next ? `${list}\nMore: --cursor ${page.next}` : list);
    },
  }),
  command({
    usage: "show <agent> <session>",
    summary: "Print a session as one role sees it.",
    options: {
      "--before <id>": "Only items older than this one.",
      "--limit <n>": "How many items. The default is 100.",
      "--as <role>": "For auditors: the view of this role, or of model.",
      "--at <position>": "For auditors and operators: the session as it stood then.",
    },
    role: "starter",
    async run({ args, options: { before, limit, as, at }, print, connect }) {
      const session = (await connect()).session(args.agent, args.session);
      const view = await session.view({
        before,
        as,
        limit: numberArgument("--limit", limit),
        at: numberArgument("--at", at),
      });
      print(view, renderView(view));
    },
  }),
];
