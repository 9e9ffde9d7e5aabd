import type { EventInput, SessionView } from "../../agent/engine.ts";
import { type CliCommand, command, numberArgument } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import type { Versions } from "./version.ts";

export const proposalCommands: readonly CliCommand[] = [
  command({
    usage: "proposals <agent>",
    summary: "List what is proposed for an agent's skills and workflows, decide a proposal, or roll back.",
    options: {
      "--accept <id>": "Make this proposal the new version.",
      "--reject <id>": "Turn this proposal down.",
      "--roll-back <name>": "Take this skill or workflow back to its version before.",
      "--export <name>": "Print this accepted workflow as JSON.",
      "--code": "With --export: as a TypeScript module.",
      "--to <version>": "With --roll-back: to this version. Version 0 is the code's.",
    },
    role: "operator",
    async run({ args, options: { accept, reject, rollBack, to, export: exported, code }, print, connect }) {
      const { agent, session } = (await import("./methods-session.ts")).methodsOf(args.agent);
      const client = await connect();
      if (
        (await client.request<{ sessions: unknown[] }>("GET", path`/v1/agents/${agent}/sessions`)).sessions.length === 0
      ) {
        const why = "Nothing has been proposed, or your role is not among the reviewers.";
        if (accept || reject || rollBack || exported) throw new Error(why);
        return print({ items: [] }, why);
      }
      const at = path`/v1/agents/${agent}/sessions/${session}`;
      const send = (body: EventInput): Promise<unknown> => client.request("POST", `${at}/events`, { body });
      if (accept) await send({ type: "approve", item: accept });
      if (reject) await send({ type: "reject", item: reject });
      if (rollBack) await send({ type: "rollBack", data: { method: rollBack, to: numberArgument("--to", to) } });
      const view = await client.request<SessionView>("GET", at);
      const { current, versions: accepted = [] } = view.view as Versions;
      if (exported) {
        const version = accepted[(current[exported] ?? 0) - 1];
        const text = version && (await import("./export.ts")).exportWorkflow(version, code ? "code" : "json");
        if (!text)
          throw new Error(`"${exported}" is not an accepted workflow, or your role is not among the reviewers.`);
        return print({ text }, text);
      }
      const lines = view.items.map(({ id, state, view: shown }) =>
        state === "pending" && shown ? `${id} is pending: ${JSON.stringify(shown, null, 2)}` : `${id} is ${state}.`,
      );
      const versions = Object.entries(current).map(([name, version]) => `${name} is at version ${version}.`);
      print(view, [...lines, ...versions].join("\n") || "Nothing has been proposed.");
    },
  }),
];
