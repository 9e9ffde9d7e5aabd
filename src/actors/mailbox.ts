import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Command } from "./commands.ts";
import type { CommitLine } from "./commit-line.ts";

export interface Letter {
  readonly command: Command;
  resolve(answer: unknown): void;
  reject(error: unknown): void;
}

export interface Recipient {
  /** Loads whatever these letters will need. */
  open(letters: readonly Letter[]): void | Promise<void>;
  handle(command: Command): unknown;
  failed(problem: Problem): void;
  emptied(): void;
}

/** Callers can be told to come back; results of work that is under way cannot, so only callers are counted. */
export function isFromCaller({ op }: Command): boolean {
  return op === "event" || op === "view" || op === "enqueue";
}

/** Feeds a session its commands one at a time. Even a refusal waits for the commit of what it was judged on. */
export class Mailbox {
  readonly #line: CommitLine;
  readonly #recipient: Recipient;
  #letters: Letter[] = [];
  #working = false;
  #depth = 0;
  #closed: Problem | undefined;

  constructor(line: CommitLine, recipient: Recipient) {
    this.#line = line;
    this.#recipient = recipient;
  }

  get empty(): boolean {
    return !this.#working;
  }

  get depth(): number {
    return this.#depth;
  }

  submit(command: Command): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      if (this.depth >= LIMITS.mailbox && isFromCaller(command)) {
        throw new Problem("overloaded", "This session has too many requests waiting. Try again shortly.");
      }
      this.#depth++;
      const answered = (settle: (value: unknown) => void) => (value: unknown) => {
        this.#depth--;
        settle(value);
      };
      this.#letters.push({ command, resolve: answered(resolve), reject: answered(reject) });
      if (!this.#working) void this.#work();
    });
  }

  close(problem: Problem): void {
    this.#closed ??= problem;
    for (const letter of this.#letters.splice(0)) letter.reject(problem);
  }

  async #work(): Promise<void> {
    this.#working = true;
    while (this.#letters.length > 0) {
      const letters = this.#letters;
      this.#letters = [];
      try {
        await this.#recipient.open(letters);
      } catch (error) {
        this.#recipient.failed(error instanceof Problem ? error : internal(error));
      }
      for (const { command, resolve, reject } of letters) {
        if (this.#closed) {
          reject(this.#closed);
          continue;
        }
        try {
          let answer = this.#recipient.handle(command);
          if (answer instanceof Promise) answer = await answer;
          this.#line.after({ stored: () => resolve(answer), failed: reject });
        } catch (error) {
          const problem = error instanceof Problem ? error : internal(error);
          this.#line.after({ stored: () => reject(problem), failed: reject });
        }
      }
    }
    this.#working = false;
    this.#recipient.emptied();
  }
}

/** The cause may hold session data, so it goes to the log and not to the caller. */
export function internal(cause: unknown): Problem {
  return Object.assign(
    new Problem("internal", "The request failed inside the runtime. The node's log has the cause."),
    { cause },
  );
}
