import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";
import { until } from "../../support/servers.ts";

export const person = (sub: string, roles = ["patient"], tenant = "default") => ({ sub, roles, tenant });
export const operator = person("olga", ["operator"]);
export const auditor = person("aldo", ["auditor"]);
export const desk = (session: string) => ({ agent: "desk", session });

/** Calls the tool that a message `call TOOL JSON` names, and otherwise repeats what it last read. */
const obeying = () =>
  scriptedModel(({ messages }) => {
    const { role, text } = messages.at(-1);
    const [, name, input] = (role === "user" && /call (\w+) (\{.*\})/.exec(text)) || [];
    return name ? { calls: [{ name, input: JSON.parse(input) }] } : `Heard: ${text}`;
  });

export const call = (name: string, input: object): string => `call ${name} ${JSON.stringify(input)}`;

/** An app that puts a person's words in many places: a sub-agent, lessons, schedules, approvals and topics. */
export function clinic({ agent = {}, scribe = {}, ...app } = {}) {
  const roles = {
    patient: { sessions: "own", chat: true },
    doctor: { sessions: "all", chat: true },
    lab: { sessions: "all" },
  } as const;
  const prescribe = tool({
    description: "Prescribe.",
    input: z.object({ drug: z.string() }),
    approval: { from: ["doctor"], expiresAfter: "10y" },
    run: () => "Prescribed.",
  });
  return defineApp({
    agents: [
      defineAgent({
        name: "desk",
        instructions: "Help patients.",
        model: obeying(),
        roles,
        tools: { prescribe },
        events: { result: { from: ["lab"], data: z.object({ text: z.string() }) } },
        subagents: [defineAgent({ name: "scribe", instructions: "Write.", model: obeying(), roles, ...scribe })],
        lessons: { visibleTo: ["doctor"], reviewers: ["doctor"] },
        ...agent,
      }),
    ],
    ...app,
  });
}

export const say = (runtime, caller, session: string, text: string) =>
  runtime.ask(caller, desk(session), { type: "message", data: { text } });

/** The names of all sessions but the runtime's own, sorted. A sub-agent's is named by its agent alone. */
export async function sessionsIn(runtime, tenant = "default"): Promise<string[]> {
  const names = [];
  for await (const key of runtime.admin.keysUnder(`${tenant}/i/`)) {
    const [, , agent, session] = key.split("/");
    if (!agent.startsWith("_")) names.push(agent === "scribe" ? agent : session);
  }
  return names.sort();
}

/** Has the desk hand a task to its sub-agent, and waits for the answer. */
export async function delegate(runtime, caller, session: string, task: string): Promise<void> {
  await say(runtime, caller, session, call("scribe", { task }));
  await until("the sub-agent has answered", async () => (await runtime.view(caller, desk(session))).state === "idle");
}
