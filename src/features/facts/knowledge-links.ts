/** What the model was shown, and the skills, lessons and capabilities that it drew on. */
import querystring from "node:querystring";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Line } from "../../agent/transcript.ts";
import { childAnswer } from "./delegation-links.ts";
import { knowledgeId, namedId, reasoningId } from "./fact-id.ts";
import { JUDGEMENT_TOOL } from "./judgement.ts";
import { type Link, subjectOf, type Trail } from "./trail.ts";

type Shown = Exclude<Line, { is: "reply" }>;

export interface Knowledge {
  readonly id: string;
  readonly line: Shown;
}

/** What one step showed the model, but for the acknowledgement of its own judgement. */
export async function knowledgeAt(trail: Trail, seq: number): Promise<Knowledge[]> {
  const found: Knowledge[] = [];
  for (const [index, line] of (await trail.lines(seq)).entries()) {
    if (typeof line?.is !== "string" || line.is === "reply") continue;
    if (line.is === "result" && (await callOf(trail, line.call))?.tool === JUDGEMENT_TOOL) continue;
    found.push({ id: trail.id(knowledgeId(seq, index)), line });
  }
  return found;
}

export function textOf(line: Shown): string {
  return line.is === "setup" ? line.instructions : line.text;
}

export function filesOf(line: Shown): readonly string[] {
  return ("files" in line && line.files) || [];
}

export async function knowledgeLink(trail: Trail, seq: number, index: number): Promise<Link | undefined> {
  const { records } = trail;
  const id = trail.id(knowledgeId(seq, index));
  if (seq < 1 || seq > records.head.seq) return undefined;
  const line = (await knowledgeAt(trail, seq)).find((known) => known.id === id)?.line;
  if (!line) return undefined;
  const subject = subjectOf(line);
  const call = subject === undefined ? undefined : await callOf(trail, subject);
  const about = ("about" in line && line.about) || {};
  const source = { setup: "instructions", compacted: "summary" }[line.is as string] ?? line.is;
  const detail = { source, from: about.from, name: call?.tool ?? about.type ?? about.kind };
  const at = await records.field(seq, "at");
  return {
    fact: { id, fact: "runtime", kind: "knowledge", seq, at, ids: {}, detail, content: { text: textOf(line) } },
    async causes() {
      const item = call?.item ?? subject;
      const own = [...(item === undefined ? [] : [item]), ...filesOf(line)].map((local) => trail.id(local));
      return item === undefined ? own : [...own, ...(await childAnswer(trail, item, seq))];
    },
    async effects() {
      const reply = await trail.replyAfter(seq);
      return reply ? [trail.id(reasoningId(reply.turn))] : [];
    },
  };
}

/** The skills and lessons in the notes of a turn or a call, as local ids. */
export function drawnOn(notes: Readonly<Record<string, unknown>> | undefined): string[] {
  const listed = (value: unknown): Record<string, unknown>[] => [value ?? []].flat() as Record<string, unknown>[];
  return [
    ...listed(notes?.skills).map(({ name, version }) => namedId("skill", String(name), version)),
    ...listed(notes?.lessons).map(({ id, revision }) => namedId("lesson", String(id), revision)),
  ];
}

/** These lead to their uses in this session, newest first, which takes a look through its journal. */
export function namedLink(trail: Trail, kind: "capability" | "skill" | "lesson", local: string): Link {
  const id = trail.id(local);
  const [name = "", version] = local
    .slice(kind.length + 1)
    .split("@")
    .map((part) => querystring.unescape(part));
  const ids = kind === "lesson" ? {} : { [`${kind}Id`]: id };
  return {
    fact: { id, fact: "runtime", kind, ids, detail: { name, version } },
    causes: async () => [],
    async effects() {
      const uses = new Set<string>();
      for await (const [seq, items] of trail.scan("items", trail.records.head.seq, 1)) {
        for (const item of items ?? []) {
          if (item.kind !== "toolCall") continue;
          const { tool, notes } = item.data as ToolCallData;
          if ([namedId("capability", tool), ...drawnOn(notes)].includes(local)) uses.add(item.id);
        }
        const reply = kind === "capability" ? undefined : await trail.replyAt(seq);
        if (reply && drawnOn((await trail.resultOf(reply)).notes).includes(local)) uses.add(reasoningId(reply.turn));
      }
      return [...uses].map((use) => trail.id(use));
    },
  };
}

async function callOf(trail: Trail, id: string): Promise<ToolCallData | undefined> {
  const item = await trail.records.item(id);
  return item?.kind === "toolCall" ? (item.data as ToolCallData) : undefined;
}
