/** How a workflow is written: a chain of named steps, each of which can read the results of those before it. */
import type { z } from "zod";
import type { EventData } from "../../agent/agent-config.ts";
import { DefinitionError, type Duration, type SessionDefinition } from "../../agent/engine.ts";
import type { ApprovalRule, Tool } from "../../agent/tool.ts";
import { checkOptions } from "../../machines/strict-options.ts";

export interface Failure {
  /** The step that failed. */
  readonly step: string;
  /** `failed`, `rejected`, `expired`, `invalidated`, `declined`, `cancelled`, `timeout`, `guard`, `limit`, or `error` for a throw. */
  readonly code: string;
  readonly message: string;
}

/** What a step's functions read. They must be pure. */
export interface Scope<Input = unknown, Results = Readonly<Record<string, unknown>>> {
  readonly input: Input;
  readonly steps: Results;
}

/** What the functions of a `forEach` or a `loop` read. */
export interface RoundScope extends Scope {
  readonly index: number;
  readonly item?: unknown;
  readonly previous?: unknown;
  readonly result?: unknown;
}

type From<Input, Results, T> = (scope: Scope<Input, Results>) => T;
type Read<T = unknown> = (scope: Scope) => T;
type With<Results, Name extends string, Value> = Results & { readonly [Key in Name]: Value };
type Either<Results, A, B> = Results & Partial<Omit<A & B, keyof Results>>;
type Merged<Union> = (Union extends unknown ? (all: Union) => void : never) extends (all: infer All) => void
  ? All
  : never;

export interface Retry {
  /** Tries in all. A step is tried again only when it is known to have failed, never when its outcome is unknown. */
  readonly attempts: number;
  /** Before the second try; it doubles for each further one. The default is a second. */
  readonly wait?: Duration;
}

export interface StepOptions {
  readonly retry?: Retry;
  /** For each try. */
  readonly timeout?: Duration;
}

interface Repetition {
  readonly forEach?: { readonly over: Read; readonly max: number; readonly concurrency?: number };
  readonly loop?: { readonly until: (scope: RoundScope) => unknown; readonly max: number; readonly wait?: Duration };
}

export type Leaf = { readonly name: string; readonly input?: Read } & StepOptions &
  Repetition &
  (
    | { readonly type: "tool"; readonly tool: Tool; readonly toolName?: string }
    | { readonly type: "agent"; readonly agent: SessionDefinition }
    | { readonly type: "approval"; readonly rule: ApprovalRule }
    | { readonly type: "wait"; readonly duration: Duration | Read<Duration> }
    /** Fails the step if `unmet` returns what is wrong. */
    | { readonly type: "guard"; readonly unmet: Read<string | undefined> }
    | { readonly type: "event"; readonly event: string }
  );

export type Block = { readonly name: string; readonly paths: readonly (readonly FlowNode[])[] } & (
  | { readonly type: "branch"; readonly when: Read<boolean> }
  | { readonly type: "parallel" }
  | { readonly type: "attempt" }
);

export type FlowNode = Leaf | Block;

type Path<Input, Results, Events, After> = (flow: Flow<Input, Results, Events>) => Flow<Input, After, Events>;
type ResultsOf<Built> = Built extends { readonly results?: infer Results } ? Results : never;
type AgentInput<A extends SessionDefinition> = A["types"]["input"] extends undefined
  ? { task: string }
  : A["types"]["input"];
type AgentResult<A extends SessionDefinition> = A["types"] extends { view: { result?: infer Result } }
  ? [Result] extends [undefined]
    ? string
    : Result
  : unknown;

type NotAList = object & { readonly [Symbol.iterator]?: never };

/** What a `forEach` or a `loop` calls. For several steps per round, give it a workflow. */
type Work = Tool<string, string, never, unknown> | SessionDefinition;
type WorkInput<W> = W extends SessionDefinition
  ? AgentInput<W>
  : W extends Tool<string, string, infer Given, unknown>
    ? Given
    : never;
// A tool's type is a union, and only one of its members has the result. The brackets keep it whole.
type WorkResult<W> = [W] extends [SessionDefinition]
  ? AgentResult<W>
  : [W] extends [Tool<string, string, never, infer Output>]
    ? Output
    : never;

const workOf = (work: Work): object =>
  work && "kinds" in work ? { type: "agent", agent: work } : { type: "tool", tool: work };

const WORK_OPTIONS = ["input", "retry", "timeout"];
const APPROVAL_OPTIONS = ["from", "show", "quorum", "expiresAfter", "invalidatedBy", "notRequester", "escalate"];

/** Each method returns a new flow with one more step. A step's result is `steps[name]` from then on. */
export class Flow<Input = unknown, Results = object, Events = object> {
  readonly nodes: readonly FlowNode[];
  /** Only for the compiler; it has no value. */
  declare readonly results?: Results;

  /** Every step that was added to this flow or to one that it came from, whether or not the result was kept. */
  readonly #made: FlowNode[];

  constructor(nodes: readonly FlowNode[] = [], made: FlowNode[] = []) {
    this.#made = made;
    this.nodes = nodes;
  }

  /** Calls a tool, through its approval and the app's policy. */
  tool<const Name extends string, Given, Output>(
    name: Name,
    tool: Tool<string, string, Given, Output>,
    options: StepOptions & { readonly input?: From<Input, Results, NoInfer<Given>> } = {},
  ): Flow<Input, With<Results, Name, Output>, Events> {
    checkOptions(`The step "${name}"`, options, WORK_OPTIONS);
    return this.#add({ ...options, type: "tool", name, tool });
  }

  /** Hands a task to an agent, or to another workflow. The result is its typed result, or else its last words. */
  agent<const Name extends string, A extends SessionDefinition>(
    name: Name,
    agent: A,
    options: StepOptions & { readonly input: From<Input, Results, AgentInput<A>> },
  ): Flow<Input, With<Results, Name, AgentResult<A>>, Events> {
    checkOptions(`The step "${name}"`, options ?? {}, WORK_OPTIONS);
    return this.#add({ ...options, type: "agent", name, agent });
  }

  /**
   * Calls a tool, an agent or a workflow once for each element of a list. The result is the list of their results.
   *
   * @example
   * flow.forEach("refunds", refund, {
   *   over: ({ input }) => input.orders,
   *   input: ({ item }) => ({ orderId: item }),
   *   max: 100,
   *   concurrency: 4,
   * });
   */
  forEach<const Name extends string, W extends Work, Element>(
    name: Name,
    work: W,
    options: StepOptions & {
      readonly over: From<Input, Results, readonly Element[]>;
      readonly input: (
        scope: Scope<Input, Results> & { readonly item: NoInfer<Element>; readonly index: number },
      ) => WorkInput<W>;
      /** A longer list fails the step before any call is made. */
      readonly max: number;
      /** How many calls may be under way at once. The default is 1. */
      readonly concurrency?: number;
    },
  ): Flow<Input, With<Results, Name, readonly WorkResult<W>[]>, Events> {
    checkOptions(`The step "${name}"`, options, [...WORK_OPTIONS, "over", "max", "concurrency"]);
    const { over, max, concurrency, ...rest } = options;
    return this.#add({ ...rest, ...workOf(work), name, forEach: { over, max, concurrency } });
  }

  /**
   * Calls a tool, an agent or a workflow until `until` holds of its result, which is then the step's.
   *
   * @example
   * flow.loop("build", readBuild, { until: ({ result }) => result.state !== "running", max: 60, wait: "1m" });
   */
  loop<const Name extends string, W extends Work>(
    name: Name,
    work: W,
    options: StepOptions & {
      readonly input?: (
        scope: Scope<Input, Results> & { readonly index: number; readonly previous: WorkResult<W> | undefined },
      ) => WorkInput<W>;
      readonly until: (
        scope: Scope<Input, Results> & { readonly index: number; readonly result: WorkResult<W> },
      ) => boolean;
      /** The step fails if it has not ended after this many rounds. */
      readonly max: number;
      /** The pause between two rounds. The default is none. */
      readonly wait?: Duration;
    },
  ): Flow<Input, With<Results, Name, WorkResult<W>>, Events> {
    checkOptions(`The step "${name}"`, options, [...WORK_OPTIONS, "until", "max", "wait"]);
    const { until, max, wait, ...rest } = options;
    return this.#add({ ...rest, ...workOf(work), name, loop: { until, max, wait } });
  }

  /** Waits for people to approve what `show` returns, and fails if they do not. */
  approval<const Name extends string, Shown extends NotAList = object>(
    name: Name,
    options: Omit<ApprovalRule<NoInfer<Shown>, string, keyof Events & string, EventData<Events>>, "when"> & {
      readonly show?: From<Input, Results, Shown>;
    },
  ): Flow<Input, With<Results, Name, { readonly approvedBy: readonly string[] }>, Events> {
    checkOptions(`The step "${name}"`, options, APPROVAL_OPTIONS);
    const { show, ...rule } = options;
    return this.#add({ type: "approval", name, rule: rule as ApprovalRule, input: show });
  }

  wait(name: string, duration: Duration | From<Input, Results, Duration>): Flow<Input, Results, Events> {
    return this.#add({ type: "wait", name, duration });
  }

  /** Waits for one of the workflow's events, or takes the latest that came early. The result is its data. */
  waitFor<const Name extends string, Type extends keyof Events & string>(
    name: Name,
    event: Type,
    options: Pick<StepOptions, "timeout"> = {},
  ): Flow<Input, With<Results, Name, Events[Type] extends { data: infer S } ? z.output<S> : undefined>, Events> {
    checkOptions(`The step "${name}"`, options, ["timeout"]);
    return this.#add({ ...options, type: "event", name, event });
  }

  /** Takes the first path if `when` holds, and otherwise the second. */
  branch<Yes, No = Results>(
    name: string,
    when: From<Input, Results, boolean>,
    yes: Path<Input, Results, Events, Yes>,
    no?: Path<Input, Results, Events, No>,
  ): Flow<Input, Either<Results, Yes, No>, Events> {
    return this.#add({ type: "branch", name, when, paths: [nodesOf(yes), no ? nodesOf(no) : []] });
  }

  /** Takes every path at once, and goes on when all have ended. A failure in one stops the others. */
  parallel<const Paths extends readonly Path<Input, Results, Events, unknown>[]>(
    name: string,
    paths: Paths,
  ): Flow<Input, Results & Merged<ResultsOf<ReturnType<Paths[number]>>>, Events> {
    return this.#add({ type: "parallel", name, paths: paths.map((path) => nodesOf(path)) });
  }

  /** If a step of `body` fails, takes `recover` in place of the rest. The failure is then `steps[name]`. */
  attempt<const Name extends string, Done, Recovered>(
    name: Name,
    body: Path<Input, Results, Events, Done>,
    recover: Path<Input, With<Results, Name, Failure>, Events, Recovered>,
  ): Flow<Input, Either<Results, Done, Recovered>, Events> {
    return this.#add({ type: "attempt", name, paths: [nodesOf(body), nodesOf(recover)] });
  }

  #add<Next>(node: object): Flow<Input, Next, Events> {
    this.#made.push(node as FlowNode);
    return new Flow([...this.nodes, node as FlowNode], this.#made);
  }
}

/** The steps that `path` adds to an empty flow. */
export function nodesOf<Input, Results, Events>(
  path: (flow: Flow<Input, Results, Events>) => unknown,
): readonly FlowNode[] {
  const made: FlowNode[] = [];
  const built = typeof path === "function" ? path(new Flow([], made)) : undefined;
  if (!(built instanceof Flow))
    throw new DefinitionError(
      "A workflow's `steps`, and each path in them, is a plain function that returns its flow.",
    );
  // A step that was left behind may be the approval that the later ones were meant to wait for.
  const lost = made.find((node) => !built.nodes.includes(node));
  if (lost)
    throw new DefinitionError(
      `The step "${lost.name}" is not in the flow that is returned. Each method returns a new flow, so chain them.`,
    );
  return built.nodes;
}

/** Every step, nested ones too, in the order written. */
export function allNodes(nodes: readonly FlowNode[]): FlowNode[] {
  return nodes.flatMap((node) => [node, ...("paths" in node ? node.paths.flatMap(allNodes) : [])]);
}
