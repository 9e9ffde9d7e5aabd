/** Triggers, workflows and budgets. */
import { createHmac, randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SessionRef } from "../../dist/engine.js";
import { receiveWebhook, Schedules } from "../../dist/index.js";
import { SECRET } from "./app.ts";
import { SUCCEEDED } from "./calls.ts";
import { many, prose, words } from "./inputs.ts";
import { type Path, type Paths, path } from "./path.ts";
import { as, fresh, pathOf, say, until, type World } from "./world.ts";

/** So many runs of this type of trigger have to end. */
const runs = (type: string, count: (n: number) => number) => ({
  given: (w: World) => w.count(type),
  finish: (w: World, before: number) => until(() => w.count(type) === before + count(w.n)),
  shows: "true",
});

function webhooks(count: (n: number) => number, kilobytes: (n: number) => number): Path {
  const signed = (n: number) => {
    const body = Buffer.from(JSON.stringify({ id: randomUUID(), text: prose(kilobytes(n)) }));
    return {
      body,
      headers: { "x-hub-signature-256": `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}` },
    };
  };
  const ended = runs("webhook", count);
  return path({
    grows: true,
    shows: ended.shows,
    given: (w) => ({ before: ended.given(w), requests: many(count(w.n), () => signed(w.n)) }),
    library: (w, { requests }) =>
      Promise.all(
        requests.map(({ body, headers }) =>
          receiveWebhook(w.runtime, { agent: "counted", trigger: "hook", body, headers: new Headers(headers) }),
        ),
      ),
    HTTP: (w, { requests }) =>
      Promise.all(requests.map(({ body, headers }) => w.http("feed", "POST /webhooks/counted/hook", body, headers))),
    finish: (w, { before }) => ended.finish(w, before),
  });
}

function workflow(name: string, steps: (n: number) => number): Path {
  return path({
    grows: true,
    given: (): SessionRef => fresh(name),
    library: (w, run) => w.runtime.start(as("user"), run),
    HTTP: (w, run) => w.http("user", `PUT ${pathOf(run)}`, {}),
    CLI: (w, run) => w.cli("user", "start", name, run.session),
    finish: (w, run) => w.runtime.settled(as("user"), run, { limit: 1_000 }),
    shows: SUCCEEDED,
    // Each step, its call, and the run itself.
    times: (n) => 2 * steps(n) + 1,
  });
}

const schedule = (name = `s${randomUUID()}`) => ({ agent: "counted", name, cron: "0 9 1 1 *", instruction: words(20) });
const schedulesOf = (w: World, sub = "user"): Schedules => new Schedules(w.runtime, as("user", sub));

export const triggers: Paths = {
  "A schedule, beside n others": {
    fill: (w) => Promise.all(many(w.n, (at) => schedulesOf(w, `owner${at % 500}`).create(schedule()))),
    library: (w) => schedulesOf(w).create(schedule()),
    HTTP: (w) => w.http("user", "POST /schedules", schedule()),
    CLI: (w) => w.cli("user", "schedules", "add", "counted", "cli", words(20), "--cron", "0 9 1 1 *"),
    shows: '"next"',
  },
  "A page of n schedules": {
    library: (w) => new Schedules(w.runtime, as("operator")).list(),
    HTTP: (w) => w.http("operator", "GET /schedules"),
    CLI: (w) => w.cli("operator", "schedules", "list"),
    shows: '"agent":"counted"',
    times: () => 100,
  },
  "Running one": path({
    given: async (w) => ({ id: (await schedulesOf(w).create(schedule())).id, before: w.count("schedule") }),
    library: (w, { id }) => schedulesOf(w).act(id, "runNow"),
    HTTP: (w, { id }) => w.http("user", `POST /schedules/${id}/run`),
    CLI: (w, { id }) => w.cli("user", "schedules", "run", id),
    finish: (w, { before }) => until(() => w.count("schedule") > before),
    shows: "true",
  }),
  "n/10 webhooks at once": webhooks(
    (n) => n / 10,
    () => 1,
  ),
  "A webhook of n/4 KB": webhooks(
    () => 1,
    (n) => n / 4,
  ),
  "n/10 runs from a subject or a folder": path({
    grows: true,
    given: (w) => w.count("nats") + w.count("file"),
    NATS: (w) => Promise.all(many(w.n / 10, (at) => w.nats(`alerts.${at}`, { text: words(50) }))),
    files: (w) => Promise.all(many(w.n / 10, () => writeFile(join(w.folder, "watched", randomUUID()), words(50)))),
    finish: (w, before) => until(() => w.count("nats") + w.count("file") === before + w.n / 10),
    shows: "true",
  }),
  "A workflow of n/5 steps": workflow("sequence", (n) => n / 5),
  "A workflow of n/10 parallel steps": workflow("fan", (n) => n / 10),
  "n/10 runs at once on one budget": {
    grows: true,
    library: (w) => Promise.all(many(w.n / 10, () => w.ask(fresh("thrifty"), "do look 1"))),
    HTTP: async (w) =>
      (
        await Promise.all(
          many(w.n / 10, () =>
            w.http("user", `POST ${pathOf(fresh("thrifty"))}/events?wait=settled`, say("do look 1")),
          ),
        )
      ).join(),
    shows: "Done.",
    times: (n) => n / 10,
  },
  "A page of budgets": {
    fill: (w) => w.ask(fresh("thrifty"), "Hello."),
    HTTP: (w) => w.http("operator", "GET /budgets"),
    CLI: (w) => w.cli("operator", "budgets", "list"),
    shows: "thrifty",
  },
  "Topping one up": path({
    given: (w) =>
      w.ask(fresh("thrifty"), "Hello.").then(() => `agent.thrifty.${new Date().toISOString().slice(0, 10)}`),
    HTTP: (w, id) => w.http("operator", `POST /budgets/${id}/top-up`, { tokens: 1 }),
    CLI: (w, id) => w.cli("operator", "budgets", "top-up", id, "--tokens", "1"),
    shows: '"seq"',
  }),
};
