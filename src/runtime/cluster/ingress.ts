import type { JsMsg } from "@nats-io/jetstream";
import { type SessionRef, sessionKey } from "../../machines/address.ts";
import type { DeadLetter } from "../../machines/records.ts";
import { subscribers } from "../lists.ts";
import type { Runtime } from "../runtime.ts";
import { asText, type Inbound, readInbound } from "./inbound-message.ts";
import { isRefusal, Lanes } from "./lanes.ts";

/** Takes one reader's messages to the inboxes of their sessions, each session's in the order of the stream. */
export class Ingress {
  readonly #runtime: Runtime;
  readonly #lanes: Lanes;
  /** Messages enter their sessions' lanes in turn, because a topic's sessions first have to be looked up. */
  #entering: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime, signal: AbortSignal) {
    this.#runtime = runtime;
    this.#lanes = new Lanes(signal);
  }

  /** Resolves once the message is stored in every inbox that it is for, or as a dead letter. */
  readonly accept = async (message: JsMsg): Promise<void> => {
    const inbound = readInbound(message, this.#runtime.app.natsRoles);
    const { reason } = inbound;
    if (reason) return this.#lanes.run(`${message.seq}`, () => this.#bury(message, { ...inbound, reason }));
    const entered = this.#entering.then(() => this.#enter(message, inbound));
    this.#entering = entered.catch(() => {});
    const { stored } = await entered;
    await stored;
  };

  async #enter(message: JsMsg, inbound: Inbound): Promise<{ stored: Promise<unknown> }> {
    const { caller, to, event, key, source, topic, trace } = inbound;
    const sessions = to ? [to] : await this.#lanes.run("topics", () => this.#subscribers(message, inbound));
    const deliveries = sessions.map(({ agent, session }) =>
      this.#lanes.run(sessionKey({ tenant: caller.tenant, agent, session }), () =>
        this.#runtime
          .enqueue(caller, { agent, session }, event, { key, source, topic, trace })
          .catch((error) => this.#refused(message, { ...inbound, to: { agent, session } }, error)),
      ),
    );
    return { stored: Promise.all(deliveries) };
  }

  async #subscribers(message: JsMsg, inbound: Inbound): Promise<SessionRef[]> {
    const { caller, event, key, source, trace, topic = "" } = inbound;
    const sessions: SessionRef[] = [];
    try {
      await this.#runtime.rememberTopicEvent(caller, topic, event, { key, source, trace });
      for await (const batch of subscribers(this.#runtime.ports.store, caller.tenant, topic)) sessions.push(...batch);
    } catch (error) {
      await this.#refused(message, inbound, error);
    }
    return sessions;
  }

  async #refused(message: JsMsg, inbound: Inbound, error: unknown): Promise<void> {
    if (!isRefusal(error)) throw error;
    await this.#bury(message, { ...inbound, reason: error.toJSON() });
  }

  /** An event that is too large or too deep to be stored is kept as the start of its text. */
  async #bury(message: JsMsg, letter: DeadLetter): Promise<void> {
    const runtime = this.#runtime;
    const shortened = (): Promise<void> => runtime.deadLetter({ ...letter, event: asText(message).event });
    if (letter.reason.code === "too_large") await shortened();
    else await runtime.deadLetter(letter).catch((error) => (isRefusal(error) ? shortened() : Promise.reject(error)));
    runtime.logger.warn({ subject: message.subject, code: letter.reason.code }, "A message became a dead letter");
  }
}
