import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { Webhook } from "standardwebhooks";
import { type Client, createClient } from "troupe-runtime/client";
import type { SessionView } from "troupe-runtime/engine";
import { signToken } from "../../dist/server/keys.js";
import { until } from "../support/servers.ts";
import { HOOK_SECRET } from "./agents.ts";

const PATIENCE_MS = 90_000;
const PEOPLE = 10;
const CHANGED = { type: "changed" };

export interface StoryAccess {
  readonly secret: string;
  fetch(path: string, init?: RequestInit): Promise<Response>;
  /** Without it, every fact goes over HTTP. */
  readonly nats?: NatsConnection;
}

type Story = (id: string, user: Client) => Promise<unknown>;

const isOver = ({ state, items }: SessionView): boolean =>
  items.some((item) => item.state === "unknown") ||
  ["succeeded", "failed"].includes(state) ||
  (state === "idle" && items.some(({ kind, view }) => kind === "message" && view.text === "Done."));

/** Plays short stories that between them use every feature. Each has a new session, and is followed by a watcher. */
export async function storyteller({ secret, fetch, nats }: StoryAccess): Promise<(n: number) => Promise<void>> {
  const as = async (role: string, sub = role): Promise<Client> =>
    createClient({ url: "", fetch, token: await signToken({ sub, roles: [role] }, { secret }) });
  const [manager, feed] = [await as("manager"), await as("feed")];
  const users = await Promise.all(Array.from({ length: PEOPLE }, (_, n) => as("user", `person${n}`)));

  /** Watches until the session's work is over. `decide` runs once an approval is pending. */
  async function follow(agent: string, id: string, decide?: (approve: () => Promise<void>) => Promise<unknown>) {
    const session = manager.session(agent, id);
    const live = session.watch();
    const giveUp = setTimeout(() => live.close(), PATIENCE_MS);
    const pending = (): string | undefined => live.state.session?.items.find(({ can }) => can.includes("approve"))?.id;
    try {
      if (decide) {
        await live.until(() => pending() !== undefined);
        const item = pending();
        await decide(async () => {
          await session.send({ type: "approve", item }).catch((error) => {
            if (error.code !== "not_possible") throw error;
          });
        });
      }
      await live.until(({ session: view }) => view !== undefined && isOver(view));
    } finally {
      clearTimeout(giveUp);
      live.close();
    }
  }
  const say = (user: Client, id: string, text: string) =>
    user.session("desk", id).send({ type: "message", data: { text } });
  const asking =
    (tool: string, decide?: (approve: () => Promise<void>, id: string) => Promise<unknown>): Story =>
    async (id, user) => {
      await say(user, id, `do ${tool} ${id}`);
      await follow("desk", id, decide && ((approve) => decide(approve, id)));
    };
  const race = (approve: () => Promise<void>, fact: () => Promise<unknown>) =>
    Promise.all([sleep(Math.random() * 30).then(approve), sleep(Math.random() * 60).then(fact)]);
  const racing = (fact: (id: string) => Promise<unknown>): Story =>
    asking("pay", (approve, id) => race(approve, () => fact(id)));
  const overNats = (to: string, id: string) =>
    until("JetStream takes a fact", () =>
      jetstream(nats as NatsConnection, { timeout: 1000 }).publish(
        `troupe.in.default.feed.${to}`,
        JSON.stringify({ id, ...CHANGED }),
      ),
    );

  const stories: Record<string, Story> = {
    approved: asking("pay", (approve) => approve()),
    raced: racing((id) => feed.session("desk", id).send(CHANGED)),
    topic: racing((id) => feed.publish(`order:${id}`, CHANGED)),
    ...(nats && {
      nats: racing((id) => overNats(`desk.${id}`, id)),
      natsTopic: racing((id) => overNats(`_topic.order%3A${id}`, id)),
    }),
    denied: asking("wire"),
    delegated: asking("clerk"),
    lesson: asking("remember"),
    async long(id, user) {
      for (let turn = 0; turn < 4; turn++) {
        await user.session("desk", id).ask({ type: "message", data: { text: `${id} ${turn} `.repeat(400) } });
      }
      await follow("desk", id);
    },
    async workflow(id, user) {
      await user.session("purchase", id).start({ id });
      const withdraw = () =>
        feed
          .session("purchase", id)
          .send(CHANGED)
          .catch((error) => (error.code === "not_possible" ? undefined : Promise.reject(error)));
      await follow("purchase", id, (approve) => race(approve, withdraw));
    },
    async hook(id) {
      const body = JSON.stringify({ id });
      await until("the webhook is taken", async () => {
        const now = new Date();
        const headers = {
          "webhook-id": id,
          "webhook-timestamp": `${Math.floor(now.getTime() / 1000)}`,
          "webhook-signature": new Webhook(HOOK_SECRET).sign(id, now, body),
        };
        const response = await fetch("/v1/webhooks/desk/hook", { method: "POST", headers, body });
        await response.arrayBuffer();
        return response.ok;
      });
      await follow("desk", id);
    },
  };
  const names = Object.keys(stories);
  return async (n) => {
    const name = names[n % names.length];
    await stories[name](`${name}-${n}`, users[Math.floor(n / names.length) % PEOPLE]).catch((cause) => {
      throw new Error(`${name}-${n}: ${cause.message}`, { cause });
    });
  };
}
