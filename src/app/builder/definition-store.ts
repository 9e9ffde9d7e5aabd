/** A node's compiled copies of the published definitions. */
import { LRUCache } from "lru-cache";
import type { Agent } from "../../agent/agent-config.ts";
import {
  type Address,
  type ItemOf,
  itemId,
  Problem,
  type Runtime,
  type Service,
  systemCaller,
} from "../../agent/engine.ts";
import type { AppConfig } from "../app-config.ts";
import type { Catalogue } from "./catalogue.ts";
import { compileAgent, compileDraft, DRAFT_PREFIX, type Setting } from "./compile.ts";
import { DEFINITIONS, type DefinitionState, type versionItem } from "./definition-session.ts";
import { AGENT_NAME, type AgentDocument } from "./document.ts";
import type { DefinitionSummary } from "./shapes.ts";

/** Per tenant. */
export const MAX_DEFINITIONS = 200;
/** How old a node's copy may be when the bus has lost the news of a change. */
const FRESH_MS = 1_000;

export const definitionStoreService: Service<DefinitionStore> = { name: "builder" };

interface SavedDraft {
  readonly document: AgentDocument;
  readonly unfinished?: boolean;
}

interface Copy<T> {
  readonly at: number;
  readonly value: Promise<T>;
}

const keyOf = (...parts: readonly unknown[]): string => JSON.stringify(parts);

export class DefinitionStore {
  readonly runtime: Runtime;
  readonly catalogue: Catalogue;
  readonly #states = new LRUCache<string, Copy<DefinitionState | undefined>>({ max: 10_000 });
  readonly #pins = new LRUCache<string, Copy<number | undefined>>({ max: 10_000 });
  /** Apart from the states, so that no flood of unknown names can push an agent out. */
  readonly #agents = new LRUCache<string, Copy<Agent | undefined>>({ max: 1_000 });

  constructor(runtime: Runtime, catalogue: Catalogue) {
    this.runtime = runtime;
    this.catalogue = catalogue;
  }

  /** A session keeps the version that it began on, which is in its head. One that is yet to begin gets the live one. */
  async define(address: Address): Promise<Agent | undefined> {
    const { tenant, agent, session } = address;
    const isDraft = agent.startsWith(DRAFT_PREFIX);
    const name = isDraft ? agent.slice(DRAFT_PREFIX.length) : agent;
    if (!AGENT_NAME.test(name)) return undefined;
    const state = await this.#kept(this.#states, keyOf(tenant, name), FRESH_MS, () => this.state(tenant, name));
    const current = isDraft ? Number(/^draft(\d{1,9})-/.exec(session)?.[1]) || state?.draft : state?.live;
    if (!state || current === undefined) return undefined;
    const version = (session === "" ? undefined : await this.#pin(address)) ?? current;
    const key = keyOf(tenant, agent, state.since, version);
    const compiled = await this.#kept(this.#agents, key, Number.POSITIVE_INFINITY, async () => {
      const document = await (isDraft
        ? this.#triableDraft(tenant, name, version)
        : this.version(tenant, name, version));
      return document && (isDraft ? compileDraft : compileAgent)(document, version, this.setting(tenant));
    });
    if (!compiled) this.#agents.delete(key);
    return compiled;
  }

  forget({ tenant, agent, session }: Address): void {
    if (agent === DEFINITIONS) this.#states.delete(keyOf(tenant, session));
    else this.#pins.delete(keyOf(tenant, agent, session));
  }

  setting(tenant: string): Setting {
    const { app, definitions } = this.runtime;
    const whole = definitions.get(this.catalogue.whole.name) as Agent | undefined;
    const { config } = app as { config?: AppConfig };
    // Without the app's config, a built agent would run with no policy.
    if (!config || !whole) throw new Error("The builder must be among the `extensions` that defineApp is given.");
    return { catalogue: this.catalogue, app: config, callable: whole.tools, tenant };
  }

  async state(tenant: string, name: string): Promise<DefinitionState | undefined> {
    return (await this.runtime.admin.peek({ tenant, agent: DEFINITIONS, session: name }))?.state as
      | DefinitionState
      | undefined;
  }

  async summaries(tenant: string): Promise<DefinitionSummary[]> {
    const { entries } = await this.runtime.list(systemCaller(tenant), DEFINITIONS, { limit: 2 * MAX_DEFINITIONS });
    const summaries = entries.map(({ session, summary }) => ({ ...(summary as DefinitionSummary), name: session }));
    return summaries.sort((a, b) => a.name.localeCompare(b.name, "en"));
  }

  /** The versions that exist, of those from `first` to `last`. */
  async versions(
    tenant: string,
    name: string,
    first: number,
    last: number,
  ): Promise<Omit<ItemOf<typeof versionItem>, "state">[]> {
    const count = Math.min(last, (await this.state(tenant, name))?.latest ?? 0) - first + 1;
    if (count < 1) return [];
    const ref = { agent: DEFINITIONS, session: name };
    // Reading the journal brings the session back if it was archived.
    await this.runtime.journal(systemCaller(tenant), ref, { limit: 1 });
    const ids = Array.from({ length: count }, (_, at) => itemId(first + at));
    return (await this.runtime.admin.reader({ tenant, ...ref }).closedItems(ids)) as ItemOf<typeof versionItem>[];
  }

  async version(tenant: string, name: string, version: number): Promise<AgentDocument | undefined> {
    return (await this.versions(tenant, name, version, version))[0]?.data.document;
  }

  async draft(tenant: string, name: string, seq: number): Promise<AgentDocument | undefined> {
    return (await this.#saved(tenant, name, seq))?.document;
  }

  async #triableDraft(tenant: string, name: string, seq: number): Promise<AgentDocument | undefined> {
    const saved = await this.#saved(tenant, name, seq);
    return saved?.unfinished ? undefined : saved?.document;
  }

  async #saved(tenant: string, name: string, seq: number): Promise<SavedDraft | undefined> {
    const ref = { agent: DEFINITIONS, session: name };
    const [entry] = await this.runtime.journal(systemCaller(tenant), ref, { after: seq - 1, limit: 1 });
    return entry?.event.type === "saved" ? (entry.event.data as SavedDraft) : undefined;
  }

  /** That a session has not begun is never kept: it may begin, on a version that is then replaced, at any moment. */
  async #pin(address: Address): Promise<number | undefined> {
    const key = keyOf(address.tenant, address.agent, address.session);
    const now = this.runtime.clock.now();
    const copy = this.#pins.get(key);
    if (copy && Math.abs(now - copy.at) < FRESH_MS) return copy.value;
    const version = (await this.runtime.admin.reader(address).outline())?.head.version;
    if (version === undefined) this.#pins.delete(key);
    else this.#pins.set(key, { at: now, value: Promise.resolve(version) });
    return version;
  }

  #kept<T>(copies: LRUCache<string, Copy<T>>, key: string, freshMs: number, read: () => Promise<T>): Promise<T> {
    const at = this.runtime.clock.now();
    const copy = copies.get(key);
    if (copy && Math.abs(at - copy.at) < freshMs) return copy.value;
    const value = read();
    copies.set(key, { at, value });
    value.catch(() => copies.delete(key));
    return value;
  }
}

/** The live version of each agent that this tenant has published. One that no longer compiles is logged and left out. */
export async function publishedAgents(runtime: Runtime, tenant: string): Promise<Agent[]> {
  const store = runtime.use(definitionStoreService);
  if (!store) return [];
  const live = (await store.summaries(tenant)).filter(({ name, live }) => live && !runtime.definitions.has(name));
  const agents = live.map(({ name: agent }) =>
    store.define({ tenant, agent, session: "" }).catch((err: unknown) => {
      if (err instanceof Problem) throw err;
      runtime.logger.error({ tenant, agent, err }, "A published definition does not compile");
    }),
  );
  return (await Promise.all(agents)).filter((agent) => agent !== undefined);
}
