interface Task {
  readonly at: number;
  readonly run: () => void;
}

/** Time that passes only when its owner runs the next task. Tasks of one instant run in the order given. */
export class Timeline {
  now: number;
  /** The latest first, so that the next is taken from the end. */
  readonly #tasks: Task[] = [];

  constructor(start: number) {
    this.now = start;
  }

  /** Returns the function that cancels it. */
  after(delayMs: number, run: () => void): () => void {
    const task = { at: this.now + Math.max(0, delayMs), run };
    this.#tasks.splice(this.#tasks.findLastIndex(({ at }) => at > task.at) + 1, 0, task);
    return () => {
      const position = this.#tasks.lastIndexOf(task);
      if (position >= 0) this.#tasks.splice(position, 1);
    };
  }

  /** Runs the next task, unless there is none up to `until`. */
  step(until: number): boolean {
    const task = this.#tasks.at(-1);
    if (!task || task.at > until) return false;
    this.#tasks.pop();
    this.now = Math.max(this.now, task.at);
    task.run();
    return true;
  }
}
