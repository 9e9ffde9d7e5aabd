/** Faults in which no process dies. Each checks its own outcome, since no tool and no run may come to harm in them. */
import { rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "troupe-runtime/client";
import type { SessionView } from "troupe-runtime/engine";
import type { NodeProcess } from "../support/node-process.ts";
import type { Fault } from "./faults.ts";
import type { Load } from "./load.ts";

const SESSIONS = 20;
const OUTAGE_MS = 4_000;
const STALL_MS = 8_000;
const NOISY_RUNS = 300;
const QUIET_CALLERS = 4;
const QUIET_TURNS = 4;
const PATIENCE_MS = 120_000;

export interface BadDayTargets {
  readonly nodes: readonly NodeProcess[];
  readonly load: Load;
  /** While this file exists, the model fails every call. */
  readonly outageFile: string;
  /** How long the tools take that a rolling deploy has to wait for, by round. */
  longToolMs(round: number): number;
  clientOf(tenant: string): Promise<Client>;
}

const message = (text: string) => ({ type: "message", data: { text } });
const callState = ({ items }: SessionView): string | undefined => items.find(({ kind }) => kind === "toolCall")?.state;
const answered = ({ state, items }: SessionView): boolean => state === "idle" && items.at(-1)?.view.text === "Done.";

export class BadDays {
  /** Sessions that did not end as they should have. */
  readonly harmed: string[] = [];
  /** The times of a quiet tenant's turns, without and with a noisy tenant. */
  readonly quietMs: Record<"alone" | "crowded", number[]> = { alone: [], crowded: [] };
  readonly #targets: BadDayTargets;
  #sessions = 0;

  constructor(targets: BadDayTargets) {
    this.#targets = targets;
  }

  faults(): Record<string, Fault> {
    const { nodes, load, outageFile, longToolMs } = this.#targets;
    const victim = (round: number): NodeProcess => nodes[round % nodes.length];
    const failing =
      (tool: string): Fault =>
      () =>
        load.pauseDuring(async () => {
          const payments = await this.#longTools(3_000);
          const faulty = await this.#begin("faulty", "troubled", `do ${tool} 1`);
          await this.#expect(faulty, (view) => callState(view) === "failed" && answered(view));
          await payments();
          if (nodes.some(({ alive }) => !alive)) throw new Error(`The tool "${tool}" ended a node.`);
        });
    return {
      "provider down": () =>
        load.pauseDuring(async () => {
          writeFileSync(outageFile, "");
          const runs = await this.#begin("steady", "troubled", "Hello.");
          await sleep(OUTAGE_MS);
          rmSync(outageFile);
          await this.#expect(runs, answered);
        }),
      "tools hang": failing("hang"),
      "tools throw uncaught": failing("drop"),
      "clock stepped": (round) =>
        load.pauseDuring(async () => {
          const payments = await this.#longTools(5_000);
          victim(round).signal("SIGUSR2");
          await sleep(2_000);
          victim(round).signal("SIGUSR2");
          await payments();
        }),
      "node stalled under long tools": (round) =>
        load.pauseDuring(async () => {
          const payments = await this.#longTools(STALL_MS + 4_000);
          victim(round + 1).signal("SIGSTOP");
          await sleep(STALL_MS);
          victim(round + 1).signal("SIGCONT");
          await payments();
        }),
      "rolling deploy under long tools": (round) =>
        load.pauseDuring(async () => {
          const payments = await this.#longTools(longToolMs(round));
          for (const node of nodes) {
            const code = await node.stop("SIGTERM");
            if (code !== 0) throw new Error(`A drained node exited with ${code}.`);
            await node.start();
          }
          await payments();
        }),
      "noisy tenant": () =>
        load.pauseDuring(async () => {
          await this.#quietTurns(this.quietMs.alone);
          const flood = await this.#begin("noisy", "limited", "Hello.", NOISY_RUNS);
          await this.#quietTurns(this.quietMs.crowded);
          await this.#expect(flood, answered);
        }),
    };
  }

  async #begin(tenant: string, agent: string, text: string, count = SESSIONS) {
    const client = await this.#targets.clientOf(tenant);
    const ids = Array.from({ length: count }, () => `${tenant}-${this.#sessions++}`);
    const sessions = ids.map((id) => ({ id, text, session: client.session(agent, id) }));
    await Promise.all(sessions.map(({ session }) => session.send(message(text))));
    return sessions;
  }

  /** Starts `once` tools, and resolves once all run, with the function that checks that each succeeds. */
  async #longTools(durationMs: number): Promise<() => Promise<void>> {
    const sessions = await this.#begin("steady", "troubled", `do last ${durationMs}`);
    await this.#expect(sessions, (view) => callState(view) !== undefined);
    return () => this.#expect(sessions, (view) => callState(view) === "succeeded");
  }

  async #expect(sessions, isRight: (view: SessionView) => boolean): Promise<void> {
    const giveUpAt = performance.now() + PATIENCE_MS;
    for (const { id, text, session } of sessions) {
      let view = await session.view();
      while (!isRight(view) && performance.now() < giveUpAt) view = await sleep(200).then(() => session.view());
      if (!isRight(view)) this.harmed.push(`${id}, "${text}": ${view.state}, call ${callState(view)}`);
    }
  }

  async #quietTurns(times: number[]): Promise<void> {
    const client = await this.#targets.clientOf("quiet");
    const talk = async (): Promise<void> => {
      const session = client.session("limited", `quiet-${this.#sessions++}`);
      for (let turn = 0; turn < QUIET_TURNS; turn++) {
        const began = performance.now();
        if (!answered(await session.ask(message("Hello.")))) this.harmed.push("A quiet tenant's turn had no answer.");
        times.push(performance.now() - began);
      }
    };
    await Promise.all(Array.from({ length: QUIET_CALLERS }, talk));
  }
}
