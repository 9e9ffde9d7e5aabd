/** One playing of a plot: the runtime that it runs on, the people's clients, and the story in words. */
import type { Address, EventInput } from "../../src/agent/engine.ts";
import { type App, type Caller, Problem } from "../../src/index.ts";
import { describeSession, type History, type Session } from "../../src/testing/promises/history.ts";
import type { Witness } from "../../src/testing/promises/witness.ts";
import { WitnessedClient } from "../../src/testing/promises/witnessed-client.ts";
import type { CommitFate } from "../../src/testing/races/nodes.ts";
import { SteppedRuntime } from "../../src/testing/races/stepped-runtime.ts";
import type { Home } from "./plot.ts";
import type { Recipe } from "./recipe.ts";
import { fits, sendBy, type Way } from "./ways-in.ts";
import { current, type Name, PEOPLE, type Ticket, type Wish, World } from "./world.ts";

const MAX_STAGES = 2_000;

export class Performance {
  readonly world = new World();
  readonly runtime: SteppedRuntime;
  readonly witness: Witness;
  readonly history: History;
  readonly lines: string[] = [];
  /** The times during which an operator had an agent switched off. */
  readonly outages: { readonly agent: string; readonly from: number; until?: number }[] = [];
  recipe: Recipe;
  /** When the current step began. */
  stepBeganAt = 0;
  /** The protocol that people use in the current step. */
  via: Way | undefined;
  crash: { readonly fate: CommitFate; commits: number } | undefined;

  constructor(recipe: Recipe, app: App) {
    current.world = this.world;
    this.recipe = recipe;
    this.runtime = new SteppedRuntime(app, { fate: () => this.#fate(), witnessed: true });
    this.witness = this.runtime.witness as Witness;
    this.history = this.witness.history;
  }

  as(who: Name | Caller): WitnessedClient {
    const caller = typeof who === "string" ? PEOPLE[who] : who;
    return new WitnessedClient(caller, (request) => this.runtime.call(request), this.witness);
  }

  /** Sends by the step's protocol, if it can carry the event. With a crash ahead, a request must outlive its node. */
  send(who: Name | Caller, address: Address, event: EventInput): Promise<void> {
    const client = this.as(who);
    if (!this.via || this.crash || !fits(this.via, address, event)) return client.send(address, event);
    this.lines[this.lines.length - 1] += `, through ${this.via}`;
    return sendBy(this.via, this, client.caller, address, event);
  }

  home(session: Home | string, agent = "desk"): Address {
    return { tenant: "default", agent, session };
  }

  /** The sessions of the desk and its children that still exist, oldest first. */
  sessions(): Session[] {
    return this.history.sessions.filter(
      ({ erasedAt, address }) => !erasedAt && !["till", "books"].includes(address.agent),
    );
  }

  nameOf({ agent, session }: { agent: string; session: string }): string {
    const known = this.witness.session(this.home(session, agent));
    return known ? describeSession(known) : `${agent}/${session}`;
  }

  ticket(wish: Wish, by: string): Ticket {
    const ticket = { ...wish, ref: `ticket-${this.world.tickets.size}x`, by };
    this.world.tickets.set(ticket.ref, ticket);
    return ticket;
  }

  /** Tells of a request and makes it. A refusal is part of the story, and a failure of the runtime's own is not. */
  async attempt(line: string, request: () => Promise<unknown>): Promise<boolean> {
    const index = this.lines.push(line) - 1;
    try {
      await request();
      return true;
    } catch (error) {
      if (!(error instanceof Problem) || (error.status >= 500 && error.code !== "handler_failed")) throw error;
      this.lines[index] += `, and is told: ${error.message}`;
      return false;
    }
  }

  /** Lets held effects go on: all of them in turn, or a few stages in a shuffled order. */
  async proceed(stages?: number, shuffle = 0): Promise<void> {
    const { runtime } = this;
    const told: string[] = [];
    const index = this.lines.length;
    for (let count = 0; count < (stages ?? Number.POSITIVE_INFINITY) && runtime.held.length > 0; count++) {
      if (count === MAX_STAGES) throw new Error(`The story does not come to rest: ${told.slice(-9).join(", ")}`);
      await runtime.release((shuffle >> count) % runtime.held.length, (stage, { agent }) =>
        told.push(agent === "desk" ? stage : `${stage} (${agent})`),
      );
    }
    const noted =
      stages === undefined ? told.filter((stage) => !/precondition|asks to start|reports/.test(stage)) : told;
    const rest = runtime.held.length > 0 ? ["(more is under way)"] : [];
    if (noted.length + rest.length > 0) this.lines.splice(index, 0, `    ${[...noted, ...rest].join(", ")}`);
  }

  #fate(): CommitFate {
    if (!this.crash || this.crash.commits-- > 0) return "stored";
    const { fate } = this.crash;
    this.crash = undefined;
    this.lines.push(`    the node crashes just ${fate === "crash before" ? "before" : "after"} a commit, and restarts`);
    return fate;
  }
}
