/**
 * A session holds its approvals against new code when it is loaded. One that waits may not be loaded for days, while
 * those who could now decide it find nothing in their inbox. So after a deploy that changes an agent's approvals, each
 * of its sessions with something in an inbox is loaded once, one at a time, in the background.
 */
import { z } from "zod";
import { INBOX } from "../approval.ts";
import {
  defineSession,
  type Extension,
  type Runtime,
  type SessionDefinition,
  shortDigest,
  systemCaller,
} from "../engine.ts";
import type { Feature } from "../feature.ts";
import type { Tools } from "../tool.ts";
import { bindingOf } from "./input.ts";

/** In a rolling deploy, a session that is loaded too early may be loaded by a node that still runs the old code. */
const ROLLOUT_MS = 15 * 60_000;

const digests = z.record(z.string(), z.string());

/** Each tenant's record of the rules, by agent, that its waiting sessions have been held against. */
const reviewed = defineSession({
  name: "_approval-rules",
  roles: {},
  state: z.object({ digests: digests.default({}) }),
  events: { reviewed: { from: [], data: digests } },
  on: { reviewed: (step, { data }) => step.setState({ digests: { ...step.state.digests, ...data } }) },
});

const RECORD = { agent: reviewed.name, session: "all" };

/** `appPolicy` is the app's own policy, which may ask for approvals in any agent. */
export function approvalsExtension(appPolicy: unknown): Extension {
  return {
    name: "troupe.approvals",
    sessions: [reviewed],
    start(runtime) {
      const stopping = new AbortController();
      const sweep = (final: boolean): void => {
        wakeOutdated(runtime, String(appPolicy), final, stopping.signal).catch((err: unknown) => {
          if (!stopping.signal.aborted)
            runtime.logger.warn({ err }, "Waiting approvals were not held against new rules");
        });
      };
      sweep(!runtime.clustered);
      const cancel = runtime.clustered ? runtime.clock.after(ROLLOUT_MS, () => sweep(true)) : undefined;
      return () => {
        stopping.abort();
        cancel?.();
      };
    },
  };
}

async function wakeOutdated(runtime: Runtime, appPolicy: string, final: boolean, signal: AbortSignal): Promise<void> {
  const tenants = new Map<string, { known: Record<string, string>; woken: Record<string, string> }>();
  const current = new WeakMap<SessionDefinition, string | undefined>();
  for await (const address of runtime.admin.listedIn(INBOX)) {
    if (signal.aborted) return;
    const { tenant, agent } = address;
    // An extension defines some agents, such as learned workflows, and each tenant may have its own.
    const definition = await Promise.resolve()
      .then(() => runtime.definitionOf(address))
      .catch(() => undefined);
    if (!definition) continue;
    if (!current.has(definition)) current.set(definition, digestOf(definition, appPolicy));
    const digest = current.get(definition);
    if (digest === undefined) continue;
    const record = tenants.get(tenant) ?? { known: await digestsOf(runtime, tenant), woken: {} };
    tenants.set(tenant, record);
    if (record.known[agent] === digest) continue;
    record.woken[agent] = digest;
    // A session that cannot be loaded is on the attention list for that, and must not keep the others waiting.
    await runtime.admin.wake(address).catch(() => {});
  }
  for (const [tenant, { woken }] of final ? tenants : []) {
    if (signal.aborted || Object.keys(woken).length === 0) continue;
    await runtime.send(systemCaller(tenant), RECORD, { type: "reviewed", data: woken });
  }
}

async function digestsOf(runtime: Runtime, tenant: string): Promise<Record<string, string>> {
  const state = (await runtime.admin.peek({ ...RECORD, tenant }))?.state;
  return (state as { digests: Record<string, string> } | undefined)?.digests ?? {};
}

/** Undefined for a definition that makes no calls. */
function digestOf(definition: SessionDefinition, appPolicy: string): string | undefined {
  const {
    tools,
    config,
    features = [],
  } = definition as { tools?: Tools; config?: { policy?: unknown }; features?: Feature[] };
  if (!tools) return undefined;
  const rules = Object.entries(tools).map(([name, tool]) => [name, bindingOf(tool), tool.approval?.escalate?.to]);
  // Tools that are found only at run time, as under an MCP server's "*", show here by who approves them.
  const approvers = features.map((feature) => feature.approvers);
  const parts = [definition.root.version, rules, approvers, String(config?.policy), appPolicy];
  return shortDigest(JSON.stringify(parts), 12, "base64url");
}
