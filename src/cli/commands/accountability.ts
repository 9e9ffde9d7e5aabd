import { readFile, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { path } from "../../client/transport.ts";
import type { Artifact } from "../../features/artifacts/artifact.ts";
import type { Explanation } from "../../features/facts/fact.ts";
import { storyOf } from "../../features/facts/story.ts";
import type { SwitchedOff } from "../../features/policy/switches.ts";
import { type CliCommand, command } from "../command.ts";
import { table } from "../terminal.ts";

type Switches = { off: SwitchedOff[] };

const switchCommand = (position: "on" | "off"): CliCommand =>
  command({
    usage: `switch ${position} <agent> [capability]`,
    summary: `Switch an agent, or one of its capabilities, ${position} on every node.`,
    options: { "--reason <text>": "Why, for the record." },
    role: "operator",
    async run({ args, options: { reason }, print, connect }) {
      const body = { ...args, on: position === "on", reason };
      const switches = await (await connect()).request<Switches>("POST", "/v1/switches", { body });
      print(switches, describeSwitches(switches));
    },
  });

export const accountabilityCommands: readonly CliCommand[] = [
  command({
    usage: "explain <id>",
    summary: "Show what led to a fact and what followed from it. An id is agent/session/id.",
    options: {
      "--direction <way>": "causes, effects or both (the default).",
      "--limit <n>": "The most facts in each direction. The default is 100.",
    },
    role: "auditor",
    async run({ args: { id }, options: { direction, limit }, print, connect }) {
      const query = { id, direction, limit };
      const explanation = await (await connect()).request<Explanation>("GET", "/v1/explain", { query });
      const { more, missing } = explanation;
      const notes = [
        ...(more.length > 0 ? [`The chain goes on from: ${more.join(" ")}`] : []),
        ...(missing.length > 0 ? [`No longer stored: ${missing.join(" ")}`] : []),
      ];
      print(explanation, [table(storyOf(explanation)), ...notes].join("\n"));
    },
  }),
  switchCommand("off"),
  switchCommand("on"),
  command({
    usage: "switch list",
    summary: "List what is switched off.",
    role: "operator",
    async run({ print, connect }) {
      const switches = await (await connect()).request<Switches>("GET", "/v1/switches");
      print(switches, describeSwitches(switches));
    },
  }),
  command({
    usage: "upload <agent> <session> <file>",
    summary: "Store a file as an artifact of a session.",
    options: { "--type <mediaType>": "The default follows from the file's name." },
    role: "starter",
    async run({ args: { agent, session, file }, options: { type }, print, connect }) {
      const { default: mime } = await import("mime");
      const artifact = await (await connect()).request<Artifact>(
        "POST",
        path`/v1/agents/${agent}/sessions/${session}/artifacts`,
        {
          query: { name: basename(file) },
          headers: { "content-type": type ?? mime.getType(file) ?? "application/octet-stream" },
          body: await readFile(file),
        },
      );
      print(artifact, `Stored as ${artifact.id}.`);
    },
  }),
  command({
    usage: "download <agent> <session> <artifact> <file>",
    summary: "Write an artifact to a new file.",
    role: "auditor",
    async run({ args: { agent, session, artifact, file }, print, connect }) {
      const client = await connect();
      const response = await client.fetch("GET", path`/v1/agents/${agent}/sessions/${session}/artifacts/${artifact}`);
      const bytes = Buffer.from(await response.arrayBuffer());
      await writeFile(file, bytes, { flag: "wx" });
      print({ file, size: bytes.length }, `Wrote ${bytes.length} bytes to ${file}.`);
    },
  }),
];

function describeSwitches({ off }: Switches): string {
  if (off.length === 0) return "Nothing is switched off.";
  const rows = off.map(({ agent, capability = "(all)", by, at, reason }) => [
    agent,
    capability,
    by,
    new Date(at).toISOString(),
    reason,
  ]);
  return table([["AGENT", "CAPABILITY", "SWITCHED OFF BY", "SINCE", "REASON"], ...rows]);
}
