import { seal } from "../../src/machines/seal.ts";
import { SessionState } from "../../src/machines/state.ts";
import { transition } from "../../src/machines/transition.ts";

const address = { tenant: "default", agent: "test", session: "test" };

/** A session that is only the pure step and its records, with no store, clock or worker. */
export class PureSession {
  now = 0;
  state: SessionState | undefined;
  readonly definition;
  readonly #closed = new Map();

  constructor(definition) {
    this.definition = definition;
  }

  step(input) {
    const { definition, state, now } = this;
    const ground = {
      definition,
      address: { ...address, agent: definition.name },
      state,
      now,
      loaded: { items: this.#closed },
    };
    const change = transition(ground, input.kind === "event" && !state ? { ...input, birth: { uid: "uid" } } : input);
    if ("needs" in change) throw new Error(`The step needs ${JSON.stringify(change.needs)}, which this session lacks.`);
    this.state ??= new SessionState(ground.address, change.head, change.entry.origin);
    this.state.apply(change);
    for (const item of change.entry.items ?? []) if (!item.open) this.#closed.set(item.id, seal(item));
    return change;
  }

  /** Moves the clock to each deadline in turn, and returns the changes that the timers made. */
  advance(ms: number) {
    const until = this.now + ms;
    const changes = [];
    while (this.state.nextTimerAt <= until) {
      this.now = this.state.nextTimerAt;
      const [{ item, timer }] = this.state.dueTimers(this.now);
      changes.push(this.step({ kind: "timer", item, timer }));
    }
    this.now = until;
    return changes;
  }
}
