import { path } from "../../client/transport.ts";
import type { Lesson } from "../../features/lessons/lesson.ts";
import type { EvalReport } from "../../testing/evals/report.ts";
import type { EvalSuite } from "../../testing/evals/suite.ts";
import { type CliCommand, command } from "../command.ts";
import { table } from "../terminal.ts";

export const learningCommands: readonly CliCommand[] = [
  command({
    usage: "eval <suite>",
    summary: "Run a module's cases on two variants of an agent, with real-world effects stubbed, and compare them.",
    options: { "--repeats <n>": "How often each case runs on each variant." },
    async run({ args, options, print }) {
      const suite = (await (await import("../app-module.ts")).importModule(args.suite)).default as
        | EvalSuite
        | undefined;
      if (!suite?.variants)
        throw new Error(`${args.suite} must have \`export default defineEval({ variants, cases })\`.`);
      const { runEval } = await import("../../testing/evals/report.ts");
      const report = await runEval(options.repeats ? { ...suite, repeats: Number(options.repeats) } : suite);
      print(report, renderReport(report));
    },
  }),
  command({
    usage: "skill <folders...>",
    summary: "Check skills, and print each one's name, version and description.",
    async run({ args, print }) {
      const { loadSkill } = await import("../../features/skills/skill.ts");
      const skills = args.folders.map(loadSkill).map((skill) => ({ ...skill, files: [...skill.files.keys()] }));
      const rows = skills.map(({ name, version, files, description }) => [
        name,
        version,
        files.length,
        description.slice(0, 70),
      ]);
      print(skills, table([["SKILL", "VERSION", "FILES", "DESCRIPTION"], ...rows]));
    },
  }),
  command({
    usage: "capabilities <agent>",
    summary: "List an agent's capabilities, or add or remove one.",
    options: { "--add <name>": "A tool, skill:NAME or mcp:SERVER.", "--remove <name>": "Likewise." },
    role: "operator",
    async run({ args: { agent }, options: { add, remove }, print, connect }) {
      const client = await connect();
      for (const [name, on] of [
        [add, true],
        [remove, false],
      ] as const)
        if (name) await client.request("PUT", path`/v1/agents/${agent}/capabilities/${name}`, { body: { on } });
      const found = await client.request<{ capabilities: { name: string; on: boolean }[] }>(
        "GET",
        path`/v1/agents/${agent}/capabilities`,
      );
      print(
        found,
        table([["CAPABILITY", "STATE"], ...found.capabilities.map(({ name, on }) => [name, on ? "on" : "off"])]),
      );
    },
  }),
  command({
    usage: "lessons <agent>",
    summary: "List, add, edit, remove or share what an agent has learned for you.",
    options: {
      "--shared": "List the shared lessons.",
      "--text <text>": "Add this lesson or, with --edit, make it that lesson's text.",
      "--edit <id>": "The lesson to edit.",
      "--remove <id>": "The lesson to remove.",
      "--share <id>": "The lesson to send for review.",
      "--cursor <cursor>": "Go on from an earlier page.",
    },
    role: "starter",
    async run({ args: { agent }, options: { shared, text, edit, remove, share, cursor }, print, connect }) {
      if (edit && !text) throw new Error("--edit needs --text.");
      const client = await connect();
      const all = path`/v1/agents/${agent}/lessons`;
      if (text) await client.request(edit ? "PUT" : "POST", edit ? all + path`/${edit}` : all, { body: { text } });
      if (remove) await client.request("DELETE", all + path`/${remove}`);
      if (share) {
        const sent = await client.request<Lesson>("POST", all + path`/${share}/share`);
        return print(sent, `The shared lesson ${sent.id} is ${sent.status}.`);
      }
      const query = { scope: shared ? "shared" : "person", cursor };
      const page = await client.request<{ lessons: Lesson[]; next?: string }>("GET", all, { query });
      const rows = page.lessons.map((it) => [it.id, it.status, it.times, it.text]);
      const list = rows.length > 0 ? table([["LESSON", "STATUS", "TIMES", "TEXT"], ...rows]) : "No lessons.";
      print(page, page.next ? `${list}\nMore: --cursor ${page.next}` : list);
    },
  }),
  command({
    usage: "proposals <agent>",
    summary: "List what is proposed for an agent's skills and workflows, decide a proposal, or roll back.",
    options: {
      "--accept <id>": "Make this proposal the new version.",
      "--reject <id>": "Turn this proposal down.",
      "--roll-back <name>": "Take this skill or workflow back to its version before.",
      "--to <version>": "With --roll-back: to this version. Version 0 is the code's.",
    },
    role: "operator",
    async run({ args, options: { accept, reject, rollBack, to }, print, connect }) {
      const { agent, session } = (await import("../../features/proposals/methods-session.ts")).methodsOf(args.agent);
      const client = await connect();
      if ((await client.sessions(agent)).sessions.length === 0) {
        const why = "Nothing has been proposed, or your role is not among the reviewers.";
        if (accept || reject || rollBack) throw new Error(why);
        return print({ items: [] }, why);
      }
      const methods = client.session(agent, session);
      if (accept) await methods.send({ type: "approve", item: accept });
      if (reject) await methods.send({ type: "reject", item: reject });
      if (rollBack) await methods.send({ type: "rollBack", data: { method: rollBack, to: to && Number(to) } });
      const view = await methods.view();
      const { current } = view.view as { current: Record<string, number> };
      const lines = view.items.map(({ id, state, view: shown }) =>
        state === "pending" && shown ? `${id} is pending: ${JSON.stringify(shown, null, 2)}` : `${id} is ${state}.`,
      );
      const versions = Object.entries(current).map(([name, version]) => `${name} is at version ${version}.`);
      print(view, [...lines, ...versions].join("\n") || "Nothing has been proposed.");
    },
  }),
];

function renderReport({ variants, metrics, verdict }: EvalReport): string {
  const short = (value: number): number => Number(value.toPrecision(3));
  const rows = Object.entries(metrics).map(([metric, { means, difference, interval, p }]) => [
    metric,
    ...means.map(short),
    short(difference),
    interval?.map(short).join(" to ") ?? "unknown",
    short(p),
  ]);
  return `${table([["", ...variants, "DIFFERENCE", "95% INTERVAL", "P"], ...rows])}\n\n${verdict}`;
}
