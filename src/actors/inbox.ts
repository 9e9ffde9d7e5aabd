import type { Address } from "../machines/address.ts";
import { systemCaller } from "../machines/gateway.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { DeadLetter, InboxRecord, SendRecord } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import { digest } from "../store/packing.ts";
import { callerKey } from "./commands.ts";
import type { CommitLine } from "./commit-line.ts";
import type { LiveSession } from "./live-session.ts";

export const DEAD_LETTERS = "_dead-letters";

/** Each dead letter is a session of its own, named after the message so that a redelivery finds the same one. */
export function deadLetterSend(letter: DeadLetter): Omit<SendRecord, "seq"> {
  const { caller, key, source, to, topic } = letter;
  const session = `m${digest(JSON.stringify([caller.sub, source, key, to, topic]))}`;
  return {
    id: `d${session}`,
    serial: 0,
    key: session,
    item: "session",
    to: { agent: DEAD_LETTERS, session },
    event: { type: "received" },
    as: systemCaller(caller.tenant),
    start: { input: letter },
  };
}

function keyOf({ caller, key, source, scoped }: InboxRecord): string {
  return scoped ? key : callerKey(caller, key, source);
}

/** Whether an operator must see a refusal. A topic's event is for whichever subscribers it concerns, and no others. */
export function isDeadLetter({ topic, scoped }: Pick<InboxRecord, "topic" | "scoped">, { code }: Problem): boolean {
  if (code === "handler_failed") return false;
  if (topic === undefined) return true;
  return !["not_found", "forbidden", "unknown_event"].includes(code) && !(scoped && code === "not_possible");
}

/** Messages from integrations and topics: stored without running any of the app's code, then applied in order. */
export class Inbox {
  readonly #address: Address;
  readonly #line: CommitLine;
  readonly #messages: Map<number, InboxRecord>;
  readonly #buried: SendRecord[] = [];
  #last: number;

  constructor(address: Address, line: CommitLine, stored: readonly [number, InboxRecord][]) {
    this.#address = address;
    this.#line = line;
    this.#messages = new Map(stored);
    this.#last = stored.at(-1)?.[0] ?? 0;
  }

  get size(): number {
    return this.#messages.size;
  }

  /** A full inbox refuses for good, which makes the message a dead letter, so that one stuck session holds up no other. */
  add(message: InboxRecord): void {
    if (this.size >= LIMITS.mailbox) {
      throw new Problem("too_large", `The session's inbox already holds ${LIMITS.mailbox} unapplied messages.`);
    }
    const sealed = seal(message);
    this.#messages.set(++this.#last, sealed);
    this.#line.writer.set(`q${this.#last}`, sealed);
    this.#line.touch();
  }

  /** Applies the messages in order. An event from a topic waits while the session catches up on earlier ones. */
  async drain(session: LiveSession): Promise<void> {
    const waiting = [...this.#messages];
    await session.recall(waiting.map(([, message]) => keyOf(message)));
    for (const [number, message] of waiting) {
      if (message.topic !== undefined && session.state?.catchUps) return;
      await this.#apply(session, message);
      this.#messages.delete(number);
      this.#line.writer.set(`q${number}`, null);
      this.#line.touch();
    }
  }

  /** Applies what a new subscription missed, which is older than any topic's event that waits here. */
  async applyAhead(session: LiveSession, messages: readonly InboxRecord[]): Promise<void> {
    if (messages.length > 0) await session.recall(messages.map(keyOf));
    for (const message of messages) await this.#apply(session, message);
  }

  async #apply(session: LiveSession, message: InboxRecord): Promise<void> {
    try {
      await session.receive({ ...message, key: keyOf(message) });
    } catch (error) {
      const problem = error instanceof Problem ? error : new Problem("internal", "The session could not be started.");
      if (problem.retryable) throw problem;
      if (isDeadLetter(message, problem)) this.#bury(message, problem);
    }
  }

  /** The sends that carry its dead letters. They are already in the writer. */
  takeBuried(): SendRecord[] {
    return this.#buried.splice(0);
  }

  #bury(message: InboxRecord, problem: Problem): void {
    const { agent, session } = this.#address;
    const send = { ...deadLetterSend({ ...message, to: { agent, session }, reason: problem.toJSON() }), seq: 0 };
    this.#line.writer.set(send.id, send);
    this.#line.touch();
    this.#buried.push(send);
  }
}
