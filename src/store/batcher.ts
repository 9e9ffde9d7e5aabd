interface Pending<Question, Answer> {
  readonly question: Question;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/** Gathers the questions of one tick, so that they share a round trip. */
export class Batcher<Question, Answer> {
  readonly #answerAll: (questions: Question[]) => Promise<readonly Answer[]>;
  #pending: Pending<Question, Answer>[] = [];

  /** `answerAll` gives one answer for each question, in their order. If it rejects, they all do. */
  constructor(answerAll: (questions: Question[]) => Promise<readonly Answer[]>) {
    this.#answerAll = answerAll;
  }

  ask(question: Question): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#pending.push({ question, resolve, reject }) === 1) setImmediate(() => void this.#send());
    });
  }

  async #send(): Promise<void> {
    const pending = this.#pending;
    this.#pending = [];
    try {
      const answers = await this.#answerAll(pending.map(({ question }) => question));
      for (const [at, { resolve }] of pending.entries()) resolve(answers[at] as Answer);
    } catch (error) {
      for (const { reject } of pending) reject(error);
    }
  }
}
