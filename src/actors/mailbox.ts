import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Command } from "./commands.ts";
import type { CommitLine, Waiter } from "./commit-line.ts";

/** A count of commands that have not been answered yet. */
export interface Backlog {
  letters: number;
}

/** A command on its way to its answer. */
export class Letter implements Waiter {
  readonly command: Command;
  answer: unknown;
  refusal: Problem | undefined;
  readonly #counts: readonly Backlog[];
  readonly #resolve: (answer: unknown) => void;
  readonly #reject: (problem: Problem) => void;

  constructor(
    command: Command,
    counts: readonly Backlog[],
    resolve: (answer: unknown) => void,
    reject: (problem: Problem) => void,
  ) {
    this.command = command;
    this.#counts = counts;
    this.#resolve = resolve;
    this.#reject = reject;
    for (const count of counts) count.letters++;
  }

  stored(): void {
    for (const count of this.#counts) count.letters--;
    if (this.refusal) this.#reject(this.refusal);
    else this.#resolve(this.answer);
  }

  failed(problem: Problem): void {
    this.refusal = problem;
    this.stored();
  }
}

export interface Recipient {
  /** Loads whatever these letters will need. */
  open(letters: readonly Letter[]): void | Promise<void>;
  handle(command: Command): unknown;
  failed(problem: Problem): void;
  /** Something threw that is no refusal. */
  report(error: unknown): void;
  emptied(): void;
}

/** Callers can be told to come back; results of work that is under way cannot, so only callers are counted. */
export function isFromCaller(command: Command): boolean {
  const { op } = command;
  // A topic has already accepted its event, and refusing it here would make the other subscribers wait.
  return (op === "event" && command.topic === undefined) || op === "view" || op === "enqueue";
}

/** Feeds a session its commands one at a time. Even a refusal waits for the commit of what it was judged on. */
export class Mailbox {
  readonly #line: CommitLine;
  readonly #recipient: Recipient;
  #letters: Letter[] = [];
  #working = false;
  readonly #counts: readonly [own: Backlog, node: Backlog];
  #closed: Problem | undefined;

  constructor(line: CommitLine, node: Backlog, recipient: Recipient) {
    this.#counts = [{ letters: 0 }, node];
    this.#line = line;
    this.#recipient = recipient;
  }

  get empty(): boolean {
    return !this.#working;
  }

  get depth(): number {
    return this.#counts[0].letters;
  }

  submit(command: Command): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      if (this.depth >= LIMITS.mailbox && isFromCaller(command)) {
        throw new Problem("overloaded", "This session has too many requests waiting. Try again shortly.");
      }
      this.#letters.push(new Letter(command, this.#counts, resolve, reject));
      if (!this.#working) void this.#work();
    });
  }

  close(problem: Problem): void {
    this.#closed ??= problem;
    for (const letter of this.#letters.splice(0)) letter.failed(problem);
  }

  async #work(): Promise<void> {
    this.#working = true;
    while (this.#letters.length > 0) {
      const letters = this.#letters;
      this.#letters = [];
      try {
        await this.#recipient.open(letters);
      } catch (error) {
        this.#recipient.failed(this.#problemOf(error));
      }
      for (const letter of letters) {
        if (this.#closed) {
          letter.failed(this.#closed);
          continue;
        }
        try {
          const answer = this.#recipient.handle(letter.command);
          letter.answer = answer instanceof Promise ? await answer : answer;
        } catch (error) {
          letter.refusal = this.#problemOf(error);
        }
        this.#line.after(letter);
      }
    }
    this.#working = false;
    this.#recipient.emptied();
  }

  #problemOf(error: unknown): Problem {
    if (error instanceof Problem) return error;
    this.#recipient.report(error);
    return internal(error);
  }
}

/** The cause may hold session data, so it goes to the log and not to the caller. */
export function internal(cause: unknown): Problem {
  return Object.assign(
    new Problem("internal", "The request failed inside the runtime. The node's log has the cause."),
    { cause },
  );
}
