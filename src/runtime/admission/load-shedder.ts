import { LIMITS } from "../../machines/limits.ts";
import { Problem } from "../../machines/problem.ts";
import { ConcurrencyLimit, SAMPLE_MS, type Sample, sampleProcess } from "./concurrency-limit.ts";
import { type Waiting, WaitingRoom } from "./waiting-room.ts";

/** Below this much work under way, the process is not sampled. */
const QUIET_LOAD = 128;
/** On a saturated node, a request that would wait longer than this, and behind this many, is refused at once. */
const USEFUL_WAIT_MS = 500;
const SHORT_QUEUE = 256;
const MAX_WAIT_MS = 10_000;
const OVERLOADED = new Problem("overloaded", "This node is overloaded. Try again shortly.");

interface Request extends Waiting {
  readonly sinceMs: number;
  decide(refusal: Problem | undefined): void;
}

/** Keeps the work that a node has under way within what it can carry. The excess waits, or is refused, heaviest caller first. */
export class LoadShedder {
  /** Requests that were refused, ever. */
  refused = 0;
  readonly #limit = new ConcurrencyLimit();
  readonly #room = new WaitingRoom<Request>();
  readonly #effects: () => number;
  readonly #sample: (take: (sample: Sample) => void) => void;
  #admitted = 0;
  #calls = 0;
  #sampling = false;
  #sampledAtMs = 0;
  #hasServer = false;

  /** `effects` counts the node's running effects, which are work that no caller may be waiting for. */
  constructor(effects: () => number, sample = sampleProcess) {
    this.#effects = effects;
    this.#sample = sample;
  }

  get waiting(): number {
    return this.#room.size;
  }

  /**
   * For a server: calls `decide` once, now or later, unless the request has left by then. Call the returned function once,
   * when the request has ended or its caller has gone.
   */
  admit({ tenant, sub }: Waiting, decide: (refusal: Problem | undefined) => void): () => void {
    this.#hasServer = true;
    if (this.#room.size === 0 && this.#load() < this.#limit.value) {
      this.#admitted++;
      decide(undefined);
      return this.#requestEnded;
    }
    let holds = false;
    const request: Request = {
      tenant,
      sub,
      sinceMs: performance.now(),
      decide: (refusal) => {
        holds = !refusal;
        if (refusal) this.refused++;
        else this.#admitted++;
        decide(refusal);
      },
    };
    this.#queue(request);
    return () => void (holds ? this.#requestEnded() : this.#room.delete(request));
  }

  /** For a program that calls the runtime itself. Nothing waits here, so it refuses only a crowd on a saturated node. */
  refusal(): Problem | undefined {
    // Behind a server, the event has been admitted already.
    if (this.#hasServer || this.#load() < LIMITS.crowd) return undefined;
    // A sample that is overdue means that the event loop has not come round since it began.
    if (!this.#limit.saturated && performance.now() - this.#sampledAtMs < SAMPLE_MS * 1.25) return undefined;
    this.refused++;
    return OVERLOADED;
  }

  /** Counts a call of the runtime until it ends. */
  count<T>(call: Promise<T>): Promise<T> {
    if (this.#hasServer) return call;
    this.#calls++;
    call.then(this.#callEnded, this.#callEnded);
    return call;
  }

  readonly #requestEnded = (): void => {
    this.#admitted--;
    this.#admitWaiting();
  };

  readonly #callEnded = (): void => {
    this.#calls--;
  };

  #load(): number {
    const load = Math.max(this.#admitted, this.#effects(), this.#calls);
    if (load >= QUIET_LOAD && !this.#sampling) {
      this.#sampling = true;
      this.#sampledAtMs = performance.now();
      this.#sample(this.#sampled);
    }
    return load;
  }

  #queue(request: Request): void {
    const waitedMs = request.sinceMs - (this.#room.oldest ?? request).sinceMs;
    const isHopeless = this.#limit.saturated && waitedMs > USEFUL_WAIT_MS && this.#room.size >= SHORT_QUEUE;
    if (this.#room.size >= LIMITS.crowd || isHopeless) {
      const heavier = this.#room.heavierThan(request);
      // With nobody heavier, a tenant that has nothing waiting still gets a place while there is one.
      if (!heavier && (this.#room.size >= LIMITS.crowd || this.#room.has(request.tenant))) {
        request.decide(OVERLOADED);
        return;
      }
      if (heavier) this.#refuse(heavier);
    }
    this.#room.add(request);
    this.#admitWaiting();
  }

  #refuse(request: Request): void {
    this.#room.delete(request);
    request.decide(OVERLOADED);
  }

  #admitWaiting(): void {
    while (this.#room.size > 0 && this.#load() < this.#limit.value) this.#room.shift()?.decide(undefined);
  }

  readonly #sampled = (sample: Sample): void => {
    const load = this.#load();
    this.#sampledAtMs = performance.now();
    this.#limit.adjust(load, sample);
    const tooOldMs = performance.now() - MAX_WAIT_MS;
    for (let old = this.#room.oldest; old && old.sinceMs < tooOldMs; old = this.#room.oldest) this.#refuse(old);
    // However long the admitted work lasts, each waiting tenant's turn comes.
    if (this.#room.size > 0) this.#room.shift()?.decide(undefined);
    this.#admitWaiting();
    this.#sampling = load >= QUIET_LOAD || this.#room.size > 0;
    if (this.#sampling) this.#sample(this.#sampled);
    else this.#limit.reset();
  };
}
