/** Tries an app on stored sessions, without changing any. */
import { pino } from "pino";
import { SoleOwnership } from "../../actors/sole-ownership.ts";
import type { SessionDump } from "../../actors/transfer.ts";
import { isAgent } from "../../agent/agent-config.ts";
import { LocalBus } from "../../bus/local.ts";
import { LocalQueue } from "../../effects/local-queue.ts";
import type { Address } from "../../machines/address.ts";
import { describeIssues } from "../../machines/events.ts";
import { messageOf, Problem } from "../../machines/problem.ts";
import type { SessionDefinition } from "../../machines/session.ts";
import { upgrade } from "../../machines/upgrade.ts";
import type { App } from "../../runtime/runtime.ts";
import { Runtime } from "../../runtime/runtime.ts";
import { frozen } from "../../store/reader.ts";
import type { Store } from "../../store/store.ts";
import { approvalsThatFall } from "./check-approvals.ts";
import { latestItems } from "./dump-rules.ts";
import { stateOf } from "./loose-ends.ts";
import { ARCHIVE, addressesIn, readStored, tenantsOf } from "./stored.ts";

export interface Finding {
  /** With an error the session could not be loaded or viewed. With a warning it could, but may not go on as meant. */
  readonly severity: "error" | "warning";
  readonly message: string;
}

export interface Checked extends Address {
  readonly findings: readonly Finding[];
}

/** Yields every stored session of every tenant with what is wrong with it, and then closes the store. */
export async function* checkStored(
  app: App,
  { store, shards }: { store: Store; shards: number },
): AsyncGenerator<Checked> {
  // Of the extensions, only what defines agents or reads the archive is needed. The rest would begin to work.
  const extensions = app.extensions.map((extension) => {
    const { name, sessions, define } = extension;
    return name === ARCHIVE ? extension : { name, sessions, define: define?.bind(extension) };
  });
  const ownership = Object.assign(new SoleOwnership("check", "none"), { shards });
  const ports = { node: "check", store, ownership, bus: new LocalBus(), queue: new LocalQueue() };
  const runtime = await Runtime.start({ ...app, extensions }, ports, { roles: [], logger: pino({ level: "silent" }) });
  try {
    for await (const tenant of tenantsOf(runtime)) {
      for await (const address of addressesIn(runtime, tenant))
        yield { ...address, findings: await check(runtime, address) };
    }
  } finally {
    await runtime.halt();
  }
}

async function check(runtime: Runtime, address: Address): Promise<Finding[]> {
  try {
    const dump = await readStored(runtime, address);
    return dump ? [...findingsOf(await runtime.definitionOf(address), dump, runtime.clock.now())] : [];
  } catch (error) {
    if (!(error instanceof Problem && error.code === "not_found"))
      return [{ severity: "error", message: messageOf(error) }];
    // The runtime's own sessions are left behind when the feature that kept them is turned off.
    return [
      { severity: address.agent.startsWith("_") ? "warning" : "error", message: "Its agent is no longer defined." },
    ];
  }
}

function* findingsOf(definition: SessionDefinition, dump: SessionDump, now: number): Generator<Finding> {
  const state = stateOf(definition, dump);
  for (const item of latestItems(dump.journal).values()) if (!item.open) upgrade(definition, frozen(item));
  const warning = (message: string): Finding => ({ severity: "warning", message });
  for (const { id, kind, data } of [state.head.root, ...state.open.values()]) {
    const parsed = definition.kinds.get(kind)?.schema?.safeParse(data);
    if (parsed?.error)
      yield warning(
        `The ${kind} "${id}" does not fit its schema, and has no migration: ${describeIssues(parsed.error)}`,
      );
    if (kind !== "toolCall" || !isAgent(definition)) continue;
    const { tool } = data as { tool: string };
    if (!Object.hasOwn(definition.tools, tool) && !definition.features.some((feature) => feature.findTool?.(tool)))
      yield warning(`The call "${id}" is open, but its tool "${tool}" is no longer defined.`);
  }
  for (const message of approvalsThatFall(definition, dump, state, now)) yield warning(message);
  for (const { id, kind, name } of state.effects.values()) {
    if (!definition.kinds.get(kind)?.effects[name])
      yield warning(`The effect "${id}" is pending, but "${name}" is no longer defined.`);
  }
}
