/** Runs one case on one variant, in a runtime of its own, so that no trial learns from another. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { type AgentView, rolesOf } from "../../agent/agent-config.ts";
import { INBOX } from "../../agent/approval.ts";
import { type Caller, type Extension, type Runtime, type SessionView, startRuntime, toMs } from "../../agent/engine.ts";
import type { MessageData } from "../../agent/message.ts";
import type { TurnResult } from "../../agent/model-effect.ts";
import { runsList } from "../../agent/run.ts";
import type { ToolJob } from "../../agent/tool-call.ts";
import { defineApp } from "../../app/define-app.ts";
import { lessonsOf } from "../../features/lessons/api.ts";
import type { RunRecord } from "../../features/runs/run-records.ts";
import type { EvalCase, EvalSuite, EvalVariant, Stubs, Trial } from "./suite.ts";

const TENANT = "eval";
const POLL_MS = 20;
const ENDED: readonly string[] = ["idle", "done", "failed", "paused"];

export const METRICS = ["score", "turns", "tokens", "cost", "seconds"] as const;
export type Figures = Readonly<Record<(typeof METRICS)[number], number>>;

export interface Measured extends Trial, Figures {
  /** The lessons and skill versions that its runs used. */
  readonly used: readonly RunRecord["used"][];
}

interface Tally {
  calls: Trial["calls"][number][];
  turns: number;
  tokens: number;
}

export async function runTrial(suite: EvalSuite, variant: EvalVariant, own: EvalCase): Promise<Measured> {
  const { agent, lessons = [] } = variant;
  const app = defineApp({ ...suite.app, agents: [agent] });
  const tally: Tally = { calls: [], turns: 0, tokens: 0 };
  // Extensions start schedules and watchers, which would run beside the case. The list has all that they require.
  const extensions = [
    stubbing({ ...suite.stubs, ...own.stubs }, tally),
    ...app.extensions.map(({ start, requires, ...rest }) => rest),
  ];
  const data = mkdtempSync(join(tmpdir(), "troupe-eval-"));
  let runtime: Runtime | undefined;
  try {
    runtime = await startRuntime({ ...app, extensions }, { data });
    const caller = { sub: "person", tenant: TENANT, roles: [suite.role ?? rolesOf(agent.config).starters[0] ?? ""] };
    for (const text of lessons) await lessonsOf(runtime, caller, agent.name).add(text);
    const startedMs = performance.now();
    const view = await play(runtime, caller, suite, agent.name, own);
    const seconds = (performance.now() - startedMs) / 1_000;
    const said = view.items.filter(({ kind }) => kind === "message").map((item) => item.view as MessageData);
    const text = said.findLast(({ role }) => role === "assistant")?.text ?? "";
    const trial = { state: view.state, text, result: (view.view as AgentView | undefined)?.result, calls: tally.calls };
    const score = Number(await own.check(trial));
    if (!(score >= 0 && score <= 1))
      throw new Error(`The check of "${own.name}" must give true, false or a number from 0 to 1.`);
    const runs = await allRuns(runtime);
    const cost = runs.reduce((sum, run) => sum + run.cost, 0);
    return {
      ...trial,
      score,
      turns: tally.turns,
      tokens: tally.tokens,
      cost,
      seconds,
      used: runs.flatMap(({ used }) => (used ? [used] : [])),
    };
  } finally {
    await runtime?.halt();
    rmSync(data, { recursive: true, force: true });
  }
}

async function play(
  runtime: Runtime,
  caller: Caller,
  suite: EvalSuite,
  agent: string,
  own: EvalCase,
): Promise<SessionView> {
  const ref = { agent, session: "case" };
  if (own.input !== undefined) await runtime.start(caller, ref, own.input);
  if (own.message !== undefined) await runtime.send(caller, ref, { type: "message", data: { text: own.message } });
  const roles = [...new Set([...runtime.definitions.values()].flatMap((definition) => [...definition.roles.keys()]))];
  const deadline = performance.now() + toMs(suite.timeout ?? "5m", "The eval's `timeout`");
  for (let votes = 0; ; await delay(POLL_MS)) {
    const view = await runtime.view(caller, ref);
    if (ENDED.includes(view.state) || performance.now() > deadline) return view;
    const judge: Caller = { sub: "judge", tenant: TENANT, roles: [...roles, "operator"], system: true };
    for (const { summary, item, ...where } of (await runtime.list(judge, INBOX)).entries) {
      // Nobody is there to answer anything else, so the trial ends as it stands.
      if ((summary as { kind: string }).kind !== "approval") return runtime.view(caller, ref);
      // Each vote has a new name, to make up a quorum. One may come after the approval has ended.
      const vote = { type: suite.approvals ?? "approve", item };
      await runtime.send({ ...judge, sub: `judge-${++votes}` }, where, vote).catch(() => {});
    }
  }
}

/** The last record of each run of each agent, since a run that failed and was resumed has several. */
async function allRuns(runtime: Runtime): Promise<RunRecord[]> {
  const operator = { sub: "eval", tenant: TENANT, roles: ["operator"] };
  const lists = [...runtime.definitions.keys()].map((name) => runtime.list(operator, runsList(name), { limit: 1_000 }));
  const entries = (await Promise.all(lists)).flatMap((list) => list.entries).reverse();
  return [
    ...new Map(
      entries.map(({ agent, session, summary }) => [
        `${agent}/${session}/${(summary as RunRecord).run}`,
        summary as RunRecord,
      ]),
    ).values(),
  ];
}

/** No effect that changes the world gets past it, whether a tool's, an item's or a notification's. */
function stubbing(stubs: Stubs, tally: Tally): Extension {
  return {
    name: "eval",
    async aroundEffect({ phase, effect }, next) {
      const call = effect.kind === "toolCall" ? (effect.input as ToolJob) : undefined;
      const stub = call && Object.hasOwn(stubs, call.tool) ? stubs[call.tool] : undefined;
      if (call && phase === "run") tally.calls.push({ tool: call.tool, input: call.input });
      if (effect.mode === "read" && stub === undefined) {
        const output = await next();
        const usage =
          effect.name === "model" ? ((output as TurnResult).usage ?? { inputTokens: 0, outputTokens: 0 }) : undefined;
        tally.turns += usage ? 1 : 0;
        tally.tokens += usage ? usage.inputTokens + usage.outputTokens : 0;
        return output;
      }
      if (phase !== "run") return phase === "precondition" ? true : { outcome: "absent" };
      return typeof stub === "function" ? (stub as (input: unknown) => unknown)(call?.input) : stub;
    },
  };
}
