/** Finds what a well-formed document names that does not exist, or asks for that is not allowed. */
import { type Duration, messageOf, toMs } from "../../agent/engine.ts";
import { nextAfter, occurrences, parseTiming, type TimingOptions } from "../../triggers/timing.ts";
import type { Catalogue } from "./catalogue.ts";
import type { AgentDocument, ItemDocument } from "./document.ts";
import { PLACEHOLDER } from "./items.ts";
import type { Fault } from "./shapes.ts";

type Path = Fault["path"];

const LONGEST_MS = 10 * 365 * 86_400_000;

class Findings {
  readonly faults: Fault[] = [];

  add(path: Path, message: string): void {
    this.faults.push({ path, message });
  }

  one(path: Path, name: string | undefined, what: string, known: Iterable<string>): void {
    const names = [...known];
    if (name === undefined || names.includes(name)) return;
    this.add(path, `"${name}" is not among ${what} (${names.join(", ") || "there are none"}).`);
  }

  each(path: Path, names: readonly string[] | undefined, what: string, known: Iterable<string>): void {
    const all = [...known];
    for (const [at, name] of (names ?? []).entries()) {
      this.one([...path, at], name, what, all);
      if (names?.indexOf(name) !== at) this.add([...path, at], `"${name}" is listed twice.`);
    }
  }

  attempt(path: Path, act: () => void): void {
    try {
      act();
    } catch (error) {
      this.add(path, messageOf(error));
    }
  }

  duration(path: Path, text: string | undefined, shortestMs: number): void {
    if (text === undefined) return;
    this.attempt(path, () => {
      const ms = toMs(text as Duration, "It");
      if (!/[a-z]$/i.test(text)) throw new Error(`"${text}" needs a unit, as in "30m" or "3d".`);
      if (ms < shortestMs || ms > LONGEST_MS) throw new Error(`Give from ${shortestMs / 1000} seconds to 10 years.`);
    });
  }
}

export function faultsIn(document: AgentDocument, catalogue: Catalogue, tenant: string, now: number): Fault[] {
  const {
    tools = [],
    subagents = [],
    workflows = [],
    approvals = {},
    samples = {},
    triggers = {},
    items = {},
  } = document;
  const found = new Findings();
  found.one(["model"], document.model, "the registered models", catalogue.models.keys());
  found.each(["chat"], document.chat, "the roles that may chat", catalogue.chatRoles);
  for (const list of ["tools", "skills", "subagents", "workflows"] as const)
    found.each([list], document[list], `the registered ${list}`, catalogue[list].keys());

  const callable = [...tools, ...subagents, ...workflows];
  const own = "its tools, sub-agents and workflows";
  for (const name of Object.keys(samples)) found.one(["samples", name], name, own, callable);
  for (const [name, rule] of Object.entries(approvals)) {
    const path = ["approvals", name];
    found.one(path, name, own, callable);
    found.each([...path, "from"], rule.from, "the registered roles", catalogue.roles.keys());
    found.each([...path, "invalidatedBy"], rule.invalidatedBy, "the registered events", catalogue.events.keys());
    found.duration([...path, "expiresAfter"], rule.expiresAfter, 1_000);
  }
  for (const [name, trigger] of Object.entries(triggers)) {
    const path = ["triggers", name];
    if (trigger.type === "webhook")
      found.one([...path, "secret"], trigger.secret, "the registered secrets", catalogue.secretsOf(tenant).keys());
    else if (trigger.every !== undefined && trigger.cron === undefined)
      found.duration([...path, "every"], trigger.every, Math.max(100, catalogue.minIntervalMs));
    else found.attempt(path, () => checkCron(trigger as TimingOptions, catalogue.minIntervalMs, now));
  }
  for (const [kind, item] of Object.entries(items)) checkItem(found, ["items", kind], item, catalogue);
  return found.faults;
}

function checkCron(options: TimingOptions, shortestMs: number, now: number): void {
  if ((options.cron === undefined) === (options.every === undefined)) throw new Error("Give either `cron` or `every`.");
  const timing = parseTiming(options);
  const times = occurrences(timing, now, nextAfter(timing, now, now), 100);
  if (times.some((time, at) => at > 0 && time - (times[at - 1] as number) < shortestMs))
    throw new Error(`Occurrences must be at least ${shortestMs / 1000} seconds apart.`);
}

function checkItem(found: Findings, path: Path, item: ItemDocument, catalogue: Catalogue): void {
  const { fields = {}, states, events = {}, timeouts = {}, views } = item;
  const roles = [...catalogue.roles.keys()];
  found.each([...path, "states"], states, "its states", states);
  found.each([...path, "waitsIn"], item.waitsIn, "its states", states);
  for (const [name, { type, oneOf }] of Object.entries(fields)) {
    if (name === "id" || name === "state") found.add([...path, "fields", name], "This name is reserved.");
    if (oneOf && type !== "text") found.add([...path, "fields", name, "oneOf"], "Only a text field can have it.");
  }
  const viewers = roles.filter((role) => Object.hasOwn(views, role));
  for (const [type, event] of Object.entries(events)) {
    const at = [...path, "events", type];
    found.each([...at, "from"], event.from, "the roles that have a view of it", viewers);
    found.each([...at, "in"], event.in, "its states", states);
    found.one([...at, "to"], event.to, "its states", states);
    found.each([...at, "sets"], event.sets, "its fields", Object.keys(fields));
    if (event.to === undefined && !event.sets?.length) found.add(at, "It does nothing. Give `to` or `sets`.");
  }
  for (const [state, { after, to }] of Object.entries(timeouts)) {
    const at = [...path, "timeouts", state];
    found.one(at, state, "its states", states);
    found.one([...at, "to"], to, "its states", states);
    found.duration([...at, "after"], after, catalogue.minIntervalMs);
  }
  for (const [viewer, template] of Object.entries(views)) {
    const at = [...path, "views", viewer];
    found.one(at, viewer, "the viewers", ["model", ...roles]);
    const used = [...template.matchAll(PLACEHOLDER)].map(([, name = ""]) => name.trim());
    const stray = /\{\{[^{}]{0,40}\}?|\{\w{1,48}\}\}|(?<![\w}"\]])\w{1,48}\}\}/.exec(
      template.replace(PLACEHOLDER, " "),
    )?.[0];
    if (stray) found.add(at, `"${stray}" is half a placeholder. Write it as {{name}}.`);
    if (used.length > 64) found.add(at, "A view can have 64 placeholders.");
    for (const name of new Set(used.slice(0, 64)))
      found.one(at, name, "its fields", ["id", "state", ...Object.keys(fields)]);
  }
}
