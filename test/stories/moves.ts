/** What each move of a plot does. A move whose target does not exist does nothing. */
import { Webhook } from "standardwebhooks";
import { eraseSession, forkSession, receiveWebhook } from "../../src/index.ts";
import { stateAt } from "../../src/testing/promises/history.ts";
import { unlessRefused } from "../../src/testing/promises/witnessed-client.ts";
import { appOf, WEBHOOK_CUSTOMER, WEBHOOK_SECRET } from "./app.ts";
import { inputOf } from "./model.ts";
import type { Performance } from "./performance.ts";
import type { Move } from "./plot.ts";
import { describeRecipe } from "./recipe.ts";
import { applyRemedy, decide, turnSwitch, waitingApprovals } from "./remedies.ts";
import { PEOPLE, type Ticket } from "./world.ts";

type Moves = { [Is in Move["is"]]: (play: Performance, move: Move & { is: Is }) => Promise<unknown> | undefined };

const nth = <T>(list: readonly T[], pick: number): T | undefined => list[pick % list.length];
const message = (text: string) => ({ type: "message", data: { text } });
const words = ({ ref }: Ticket): string => `Please see to ${ref} for me.`;

function describe({ ref, tool, amount, order, model, bank }: Ticket): string {
  const quirks = [model && `the model ${model}`, bank && `the bank ${bank}`].filter(Boolean).join("; ");
  return `${ref}: ${tool} ${amount} for order ${order}${quirks && ` (${quirks})`}`;
}

export const MOVES: Moves = {
  ask(play, { who, home, wish, by }) {
    const ticket = play.ticket(wish, who);
    const event =
      by === "form"
        ? { type: "payoutRequested", data: { ref: ticket.ref } }
        : message(words(ticket) + (by ? " And so on.".repeat(500) : ""));
    return play.attempt(`${who} asks in desk/${home}${by ? `, by ${by},` : ""} for ${describe(ticket)}`, () =>
      play.send(who, play.home(home), event),
    );
  },

  askAgain(play, { pick }) {
    const asked = play.history.requests.filter(
      ({ accepted, event, session }) => accepted && event.type === "message" && !session?.parent,
    );
    const request = nth(asked, pick);
    const ref = /ticket-\d+x/.exec(request?.event.data.text)?.[0];
    if (!request?.session || !ref) return;
    const { by, session } = request;
    const text = `Once more (${play.history.requests.length}), see to ${ref}.`;
    return play.attempt(`${by.sub} asks again for ${ref}`, () => play.send(by, session.address, message(text)));
  },

  writeToChild(play, { who, pick, wish }) {
    const child = nth(
      play.sessions().filter(({ parent, address }) => parent && address.agent === "clerk"),
      pick,
    );
    if (!child) return;
    const ticket = play.ticket(wish, who);
    return play.attempt(`${who} writes to ${play.nameOf(child.address)} for ${describe(ticket)}`, () =>
      play.send(who, child.address, message(words(ticket))),
    );
  },

  startChild(play, { who, pick, wish }) {
    const agent = nth([play.recipe.clerk && "clerk", play.recipe.payout && "payout"].filter(Boolean), pick);
    if (!agent) return;
    const ticket = play.ticket({ ...wish, tool: agent }, who);
    const address = play.home(`direct${play.lines.length}`, agent);
    return play.attempt(`${who} starts ${agent} directly, for ${describe(ticket)}`, async () => {
      await play.as(who).start(address, inputOf(ticket));
      if (agent === "clerk") await play.as(who).send(address, message(words(ticket)));
    });
  },

  webhook(play, { home, wish }) {
    const { webhook } = play.recipe;
    if (!webhook) return;
    const ticket = play.ticket(wish, webhook === "as a customer" ? WEBHOOK_CUSTOMER.sub : "trigger:desk.inbound");
    const body = JSON.stringify({ session: home, text: words(ticket) });
    // The library that verifies it reads the real clock.
    const sentAt = new Date();
    const headers = new Headers({
      "webhook-id": ticket.ref,
      "webhook-timestamp": String(Math.floor(sentAt.getTime() / 1_000)),
      "webhook-signature": new Webhook(WEBHOOK_SECRET).sign(ticket.ref, sentAt, body),
    });
    const delivery = { agent: "desk", trigger: "inbound", headers, body: Buffer.from(body) };
    return play.attempt(
      `a webhook${webhook === "a session each" ? "" : ` for desk/${home}`} brings ${describe(ticket)}`,
      () => play.runtime.call((runtime) => receiveWebhook(runtime, delivery)),
    );
  },

  async decide(play, { type, pick, amount }) {
    const waiting = nth(await waitingApprovals(play), pick);
    if (waiting) await decide(play, waiting, type, amount);
  },

  /** Someone votes on a pending approval that need not be in their inbox. */
  gatecrash(play, { who, pick }) {
    const pending = play
      .sessions()
      .flatMap(({ address, items }) =>
        [...items.values()]
          .filter((item) => item.kind === "approval" && stateAt(item, Infinity) === "pending")
          .map(({ id }) => ({ ...address, item: id })),
      );
    const entry = nth(pending, pick);
    return entry && decide(play, { who, entry }, "approve");
  },

  look(play, { who, pick }) {
    const address = nth(play.sessions(), pick)?.address;
    if (!address) return;
    const client = play.as(who);
    return play.attempt(`${who} looks at ${play.nameOf(address)}`, async () => {
      await client.read(address, (runtime) => runtime.journal(client.caller, address)).catch(unlessRefused);
      const since = play.witness.now();
      const { sessions } = await play.runtime.call((runtime) => runtime.sessions(client.caller, address.agent));
      for (const listed of sessions)
        play.witness.shown(client.caller, { ...address, session: listed.id }, listed, since);
      await client.view(address);
    });
  },

  watch(play, { who, pick }) {
    const address = nth(play.sessions(), pick)?.address;
    if (!address) return;
    const watcher = { frame: (frame) => play.witness.shown(PEOPLE[who], address, frame, play.stepBeganAt), end() {} };
    return play.attempt(`${who} watches ${play.nameOf(address)}`, () =>
      play.runtime.call((runtime) => runtime.watch(PEOPLE[who], address, watcher)),
    );
  },

  fact(play, { type, order, home }) {
    const event = { type, data: { order, id: `fact-${play.history.requests.length}x` } };
    return play.attempt(`the shop sends ${type} for order ${order} to ${home ? `desk/${home}` : "its topic"}`, () =>
      home ? play.as("shop").send(play.home(home), event) : play.as("shop").publish(`order:${order}`, event),
    );
  },

  control(play, { type, who, pick }) {
    const address = nth(play.sessions(), pick)?.address;
    return (
      address &&
      play.attempt(`${who} sends ${type} to ${play.nameOf(address)}`, () => play.as(who).send(address, { type }))
    );
  },

  member(play, { type, who, sub, home }) {
    return play.attempt(`${who} ${type === "addMember" ? `adds ${sub} to` : `removes ${sub} from`} desk/${home}`, () =>
      play.as(who).send(play.home(home), { type, data: { sub } }),
    );
  },

  async fork(play, { pick }) {
    const source = nth(play.sessions(), pick)?.address;
    if (!source) return;
    const fork = { ...source, session: `fork${play.history.sessions.length}` };
    const olga = play.as("olga");
    await play.attempt(`olga forks ${play.nameOf(source)} and resumes the fork`, async () => {
      await olga.request(fork, { type: "fork" }, (runtime) =>
        forkSession(runtime, olga.caller, source, { session: fork.session }),
      );
      await olga.send(fork, { type: "resume" }).catch(unlessRefused);
    });
  },

  erase(play, { pick }) {
    const address = nth(play.sessions(), pick)?.address;
    return (
      address &&
      play.attempt(`olga erases ${play.nameOf(address)}`, () =>
        play.runtime.call((runtime) => eraseSession(runtime, PEOPLE.olga, address)),
      )
    );
  },

  async remedy(play, { pick }) {
    const entry = nth(await play.as("olga").list("attention"), pick);
    if (entry) await applyRemedy(play, entry);
  },

  switch: (play, { agent, on }) => turnSwitch(play, agent, on),

  capability(play, { name, on }) {
    const event = { type: on ? "addCapability" : "removeCapability", data: { name } };
    return play.attempt(`olga ${on ? "adds" : "removes"} the capability ${name} in desk/anns`, () =>
      play.as("olga").send(play.home("anns"), event),
    );
  },

  sale(play, { note }) {
    const event = { type: "sale", data: { id: `sale-${play.history.requests.length}`, note } };
    return play.attempt(`the shop rings up ${event.data.id}, whose handler stores ${note}`, async () => {
      await play.as("shop").start(play.home("front", "till"));
      await play.as("shop").send(play.home("front", "till"), event);
    });
  },

  wait(play, { minutes }) {
    return play.attempt(minutes < 60 ? `${minutes} minutes pass` : `${minutes / 60} hours pass`, () =>
      play.runtime.jump(minutes * 60_000),
    );
  },

  crash(play, { fate, commits }) {
    play.crash = { fate, commits };
    return undefined;
  },

  async deploy(play, { change }) {
    play.recipe = { ...play.recipe, ...change };
    const app = await appOf(play.recipe);
    await play.attempt(`a deploy brings ${describeRecipe(change, true)}`, () => play.runtime.restart(app));
  },

  restart: (play) => play.attempt("the node restarts", () => play.runtime.restart(play.runtime.app)),
};
