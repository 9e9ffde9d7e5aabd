/** What one caller can do with their tenant's definitions. The routes say which roles may do what. */

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { relayed } from "../../agent/assignments/assignment.ts";
import { type Caller, DefinitionError, itemNumber, Problem, type Runtime, systemCaller } from "../../agent/engine.ts";
import { prefixes } from "../../machines/index-keys.ts";
import { addWithin } from "../../triggers/quota.ts";
import { BUILDER } from "./catalogue.ts";
import { faultsIn } from "./check.ts";
import { compileAgent, DRAFT_PREFIX } from "./compile.ts";
import { DEFINITIONS, type DefinitionState, summaryOf } from "./definition-session.ts";
import { type DefinitionStore, definitionStoreService, MAX_DEFINITIONS } from "./definition-store.ts";
import type { AgentDocument } from "./document.ts";
import { draftsIn, type EditBase } from "./drafts.ts";
import type { CatalogueView, DefinitionDetails, DefinitionSummary, Fault } from "./shapes.ts";
import { checkBytes, readDocument, type Submission } from "./source.ts";
import { triggerStatuses } from "./trigger-status.ts";

const RECENT = 100;

type Action = DefinitionDetails["history"][number]["action"];

export class DefinitionEditor {
  readonly #runtime: Runtime;
  readonly #store: DefinitionStore;
  readonly #caller: Caller;
  readonly #tenant: string;

  constructor(runtime: Runtime, caller: Caller) {
    const store = runtime.use(definitionStoreService);
    if (!store) throw new Problem("not_found", "This app has no builder. Add `builder({ ... })` to its `extensions`.");
    this.#runtime = runtime;
    this.#store = store;
    this.#caller = caller;
    this.#tenant = caller.tenant;
  }

  catalogue(): CatalogueView {
    const { catalogue, callable } = this.#store.setting(this.#tenant);
    return { ...catalogue.describe(this.#tenant, callable), canEdit: this.#caller.roles.includes(BUILDER) };
  }

  list(): Promise<DefinitionSummary[]> {
    return this.#store.summaries(this.#tenant);
  }

  async details(name: string): Promise<DefinitionDetails> {
    const [store, tenant] = [this.#store, this.#tenant];
    const { state, seq } = await this.#stored(name);
    const { live, latest } = state;
    const drafts = draftsIn(state);
    const own = drafts.find(({ by }) => by === this.#caller.sub);
    const document = live === undefined ? undefined : await store.version(tenant, name, live);
    const versions = await store.versions(tenant, name, Math.max(1, latest - RECENT + 1), latest);
    const page = { after: seq - RECENT, limit: RECENT };
    const entries = await this.#runtime.journal(systemCaller(tenant), { agent: DEFINITIONS, session: name }, page);
    const history = entries.flatMap(({ at, event: { type, data, sender }, reply }) => {
      if (!["saved", "published", "rolledBack", "exported"].includes(type)) return [];
      return {
        action: type as Action,
        version: ((reply ?? data) as { version?: number }).version,
        by: sender?.sub ?? "",
        at,
      };
    });
    return {
      name,
      ...summaryOf(state),
      document,
      draft: own && (await store.draft(tenant, name, own.seq)),
      draftSaved: own && { at: own.at, basedOn: own.basedOn, basedOnLive: own.basedOnLive },
      otherDrafts: drafts.filter((draft) => draft !== own).map(({ by, at }) => ({ by, at })),
      triggers: document ? await triggerStatuses(this.#runtime, tenant, document) : [],
      versions: versions
        .map(({ id, by = "", at, data }) => ({ version: itemNumber(id), by, at, note: data.note }))
        .reverse(),
      history: history.reverse(),
    };
  }

  /** With `name`, the document must be that agent's. */
  check(submission: Submission, name?: string): AgentDocument {
    return readDocument(submission, (document, isWhole) => this.#faults(document, isWhole, name));
  }

  /** A session whose id begins with `sessionPrefix` tries this very draft, whatever colleagues save meanwhile. */
  async saveDraft(
    name: string,
    { unfinished, basedOn, basedOnLive, ...submission }: Submission & EditBase & { readonly unfinished?: boolean },
    key?: string,
  ): Promise<{ agent?: string; sessionPrefix?: string }> {
    const document = unfinished ? this.#unfinished(name, submission) : this.check(submission, name);
    const data = { document, unfinished, basedOn, basedOnLive };
    const saved = await this.#admitting(name, () =>
      this.#record<{ draft: number } | undefined>(name, "saved", data, key),
    );
    return saved ? { agent: DRAFT_PREFIX + name, sessionPrefix: `draft${saved.draft}-` } : {};
  }

  async discardDraft(name: string, key?: string): Promise<void> {
    const state = await this.#store.state(this.#tenant, name);
    if (state && draftsIn(state).some(({ by }) => by === this.#caller.sub))
      await this.#record(name, "discarded", undefined, key);
  }

  /** Publishing what is already live changes nothing, so a pipeline can apply its files on every run. */
  async publish(
    name: string,
    submission: Submission & EditBase & { readonly note?: string },
    key?: string,
  ): Promise<{ version: number; changed: boolean }> {
    const document = this.check(submission, name);
    return this.#admitting(name, async (state) => {
      const live = state?.live;
      if (live !== undefined && isDeepStrictEqual(await this.#store.version(this.#tenant, name, live), document)) {
        const own = state && draftsIn(state).find(({ by }) => by === this.#caller.sub);
        if (own && isDeepStrictEqual(await this.#store.draft(this.#tenant, name, own.seq), document))
          await this.discardDraft(name);
        return { version: live, changed: false };
      }
      const { note, basedOn, basedOnLive } = submission;
      return {
        ...(await this.#record(name, "published", { document, note, basedOn, basedOnLive }, key)),
        changed: true,
      };
    });
  }

  async rollBack(name: string, version: number, key?: string): Promise<{ version: number }> {
    const document = this.check({ document: await this.version(name, version), file: `version ${version}` }, name);
    return this.#record(name, "rolledBack", { document, version }, key);
  }

  async export(name: string, wanted: number | "live"): Promise<{ version: number; document: AgentDocument }> {
    const version = wanted === "live" ? (await this.#stored(name)).state.live : wanted;
    if (version === undefined) throw new Problem("not_found", `"${name}" has not been published.`);
    const document = await this.version(name, version);
    await this.#record(name, "exported", { version });
    return { version, document };
  }

  /** Unfinished work is stored as it is. Only its name and its size are checked. */
  #unfinished(name: string, { document }: Submission): unknown {
    if (typeof document !== "object" || document === null || Array.isArray(document))
      throw new Problem("invalid_request", "An unfinished draft needs `document`, an object.");
    checkBytes(JSON.stringify(document));
    const [fault] = this.#nameFaults(name);
    if (fault) throw new Problem("invalid_request", fault.message);
    return document;
  }

  #nameFaults(name: string): Fault[] {
    const isTaken = [...this.#runtime.definitions.keys()].some((taken) => taken.toLowerCase() === name.toLowerCase());
    return isTaken
      ? [{ path: ["name"], message: `The app's code has an agent named "${name}". Choose another name.` }]
      : [];
  }

  #faults(document: AgentDocument, isWhole: boolean, name = document.name): Fault[] {
    if (name !== document.name) return [{ path: ["name"], message: `It must be "${name}", as in the request's path.` }];
    const setting = this.#store.setting(this.#tenant);
    const faults = [
      ...this.#nameFaults(name),
      ...faultsIn(document, setting.catalogue, this.#tenant, this.#runtime.clock.now()),
    ];
    for (const kind of Object.keys(document.items ?? {}))
      if (Object.hasOwn(setting.callable, `create_${kind}`))
        faults.push({
          path: ["items", kind],
          message: `A registered tool is named "create_${kind}". Choose another name.`,
        });
    try {
      if (isWhole && faults.length === 0) compileAgent(document, 1, setting);
      return faults;
    } catch (error) {
      if (!(error instanceof DefinitionError)) throw error;
      const kind = Object.keys(document.items ?? {}).findLast(
        (own) => own !== name && error.message.includes(`"${own}"`),
      );
      return [{ path: kind === undefined ? [] : ["items", kind], message: error.message }];
    }
  }

  async #admitting<T>(name: string, write: (state: DefinitionState | undefined) => Promise<T>): Promise<T> {
    const tenant = this.#tenant;
    const state = await this.#store.state(tenant, name);
    if (state) return write(state);
    // An agent that was taken out of the code leaves sessions that the builder's roles must not inherit.
    const left = await this.#runtime.admin.indexKeys(prefixes.byId(tenant, name), undefined, 1);
    if (left.length > 0)
      throw new Problem("not_possible", `An earlier agent named "${name}" still has sessions. Choose another name.`);
    const existing = async (): Promise<string[]> => (await this.list()).map((summary) => summary.name);
    const quota = { tenant, key: DEFINITIONS, limit: MAX_DEFINITIONS, existing };
    let written: T | undefined;
    const add = async (): Promise<void> => {
      written = await write(await this.#store.state(tenant, name));
    };
    if (await addWithin(this.#runtime, quota, name, add)) return written as T;
    throw new Problem("too_large", `A tenant can have ${MAX_DEFINITIONS} definitions.`);
  }

  async #stored(name: string): Promise<{ state: DefinitionState; seq: number }> {
    const stored = await this.#runtime.admin.peek({ tenant: this.#tenant, agent: DEFINITIONS, session: name });
    if (!stored) throw new Problem("not_found", `There is no definition "${name}".`);
    return { state: stored.state as DefinitionState, seq: stored.seq };
  }

  async version(name: string, version: number): Promise<AgentDocument> {
    const document = await this.#store.version(this.#tenant, name, version);
    if (!document) throw new Problem("not_found", `"${name}" has no version ${version}.`);
    return document;
  }

  async #record<Reply = { version: number }>(
    name: string,
    type: Action | "discarded",
    data: object | undefined,
    key?: string,
  ): Promise<Reply> {
    const to = { agent: DEFINITIONS, session: name };
    const start = { input: { salt: randomUUID() } };
    const { reply } = await this.#runtime.send(relayed(this.#caller), to, { type, data }, { key, start });
    this.#store.forget({ tenant: this.#tenant, ...to });
    return reply as Reply;
  }
}
