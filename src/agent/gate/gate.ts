/**
 * The one way to an action. Tools, MCP tools, workflow steps and delegations all take these steps:
 *
 * 1. Parse: `propose` runs the schema, once.
 * 2. Authorise: in `authorise.ts`, features deny the call or ask for approvals, under the authority of the turn that proposed it.
 * 3. Approve: `Approvals` asks people.
 * 4. Start: `#proceed` holds the call during a pause, and reviews one that has waited. `worker.ts` checks it once more.
 * 5. Record: the call's item takes the outcome.
 *
 * A pause, a switched-off agent and a topic that is catching up hold a call. Anything else that objects ends it.
 */

import type { ApprovalKind } from "../approval.ts";
import { alsoRequestedBy, isRevoked, removalOf } from "../authority.ts";
import {
  type AnyItemKind,
  DefinitionError,
  type Delivered,
  type EventDefinitions,
  hint,
  isNewItem,
  type NewItem,
  type Sender,
  type Step,
} from "../engine.ts";
import type { Feature } from "../feature.ts";
import { arrivalsOf } from "../loop/arrivals.ts";
import { loop } from "../loop/state.ts";
import { pauseOf } from "../pause.ts";
import { authorityOf } from "../run.ts";
import { checkToolOptions, type Tool, ToolError, type Tools } from "../tool.ts";
import {
  authorityOfCall,
  type CallOrder,
  stopCall,
  type ToolCall,
  type ToolCallKind,
  toolCalls,
} from "../tool-call.ts";
import { checkApprovalNames } from "../tools/approval-rule.ts";
import { type Approval, Approvals, type ApprovalsSetup } from "./approvals.ts";
import { type Authorised, type Authoriser, authorise, hasInput, type Proposal, subscribeFor } from "./authorise.ts";
import { defineToolCall } from "./call-item.ts";
import { inputFor, type ParsedInput, parseInput, preparsedInput } from "./input.ts";
import { type Review, review } from "./review.ts";
import { ruleOf } from "./terms.ts";
import { toolEffect } from "./worker.ts";

/** The session that makes the calls: an agent or a workflow. */
export interface GateHost extends Pick<ApprovalsSetup, "reach" | "hasModel"> {
  readonly name: string;
  readonly roles: readonly string[];
  /** The roles that see that a call was made. */
  readonly chatRoles: readonly string[];
  /** The roles that may ask for work. The default is `chatRoles`. */
  readonly requesterRoles?: readonly string[];
  readonly events: EventDefinitions;
  readonly tools: Tools;
  readonly features: readonly Feature[];
  /** The kinds that a tool may return. */
  readonly kinds: readonly string[];
}

const ASKED_AGAIN = { reason: "its input or its rule has changed, so it is asked for again." };
const UNSTARTED: readonly string[] = ["awaitingApproval", "queued", "running"];

export class Gate {
  readonly toolCall: ToolCallKind;
  readonly approval: ApprovalKind;
  /** Every kind that the gate adds to its session. */
  readonly items: readonly AnyItemKind[];
  /** The session chains these before its other handlers. */
  readonly handlers = { "topic.caughtUp": (step: Step, event: Delivered): void => this.#caughtUp(step, event) };
  readonly #host: GateHost;
  readonly #tools: ReadonlyMap<string, Tool>;
  readonly #authoriser: Authoriser;
  readonly #approvals: Approvals;
  readonly #requesterRoles: readonly string[];

  constructor(host: GateHost) {
    const { name, features, roles, chatRoles, requesterRoles = chatRoles } = host;
    this.#host = host;
    this.#requesterRoles = requesterRoles;
    this.#tools = new Map(Object.entries(host.tools));
    for (const [toolName, tool] of this.#tools) checkTool(host, toolName, tool);
    const tools = [...this.#tools.values()];
    const find = (toolName: string): Tool | undefined => this.find(toolName);
    this.#authoriser = { features, hasModel: host.hasModel === true, find };
    const queues = [
      ...tools.flatMap((tool) => (tool.run && tool.queue) || []),
      ...features.flatMap(({ queues = [] }) => queues),
    ];
    const approvals = new Approvals({
      ...host,
      find,
      granted: (step, id) => this.#proceed(step, id),
      edited: (step, approval, input, editor) => this.#edit(step, approval, input, editor),
    });
    this.#approvals = approvals;
    this.approval = approvals.kind;
    this.toolCall = defineToolCall({
      effect: toolEffect(name, find, features, queues),
      roles,
      readers: chatRoles,
      clients:
        tools.some(({ client }) => client) || host.features.some((feature) => feature.findsClientTools)
          ? requesterRoles
          : [],
      find,
      started: (step, call) => approvals.tell(step, call, "actionStarted"),
      unstarted: (step, call) => approvals.tell(step, call, "actionUnstarted"),
      released: (step, id) => this.#proceed(step, id),
      checked: (step, id) => this.#proceed(step, id, true),
      denied: (step, id, { tool, order }, denier, reason) =>
        features
          .find((feature) => feature.name === denier)
          ?.onDenied?.(step, { id, name: tool, as: (order as CallOrder).as }, reason),
      returned: (step, id, call, item) => step.update(toolCalls, id, this.#adopt(step, item, call.since)),
      ended: (step, id, call) => approvals.ended(step, id, call),
    });
    this.items = [this.toolCall, this.approval, ...approvals.items];
  }

  find(name: string): Tool | undefined {
    const own = this.#tools.get(name);
    if (own) return own;
    for (const feature of this.#host.features) {
      const found = feature.findTool?.(name);
      if (found) return found;
    }
    return undefined;
  }

  offers(step: Step, name: string): boolean {
    return this.#host.features.every((feature) => feature.offers?.(step, name) ?? true);
  }

  /**
   * Adds a tool call and returns its id. `since` is the last position that its proposer had seen. A call with a
   * `refusal` only goes on record. With `parsed`, the input has been through the tool's schema already.
   */
  propose(
    step: Step,
    name: string,
    written: unknown,
    since: number,
    options: { refusal?: string; parsed?: boolean } = {},
  ): string {
    const id = step.add(this.toolCall.create({ tool: name, input: undefined, since }));
    const tool = this.offers(step, name) ? this.find(name) : undefined;
    if (!tool) return this.#refuse(step, id, `There is no tool "${name}".`, written);
    const parsed = options.refusal ?? (options.parsed ? preparsedInput(written) : parseInput(tool, written));
    if (typeof parsed === "string") return this.#refuse(step, id, parsed, written);
    step.update(toolCalls, id, { input: parsed.input, written: parsed.written });
    const cleared = this.#authorise(step, { id, name, tool, parsed, authority: authorityOf(step) });
    if (typeof cleared === "string") return this.#refuse(step, id, cleared, parsed.input);
    step.update(toolCalls, id, { order: cleared.order });
    if (cleared.demands.length > 0) this.#approvals.ask(step, id, cleared.demands, [], ASKED_AGAIN);
    else this.#start(step, id, tool, this.#host.hasModel === true, parsed);
    return id;
  }

  /**
   * Runs whenever the step is quiet. It applies what has changed around the calls that have not started: a pause, its
   * end, or the session's members. It returns whether it told any call anything.
   */
  onQuiet(step: Step, calls: readonly ToolCall[] = step.open(toolCalls)): boolean {
    let told = false;
    const paused = calls.length > 0 && this.#isPaused(step);
    for (const call of calls) {
      const { id, state, data } = call;
      if (data.started || !data.order || !UNSTARTED.includes(state)) continue;
      // A child hears of no change to its root's members. It asks for them when a call is about to start.
      if (!step.parent && isRevoked(step, authorityOfCall(step, call), this.#requesterRoles))
        stopCall(step, id, removalOf(data.order));
      else if (state === "running" && paused) step.tell(toolCalls, id, { type: "hold" });
      else if (state === "queued" && !paused && !step.catchingUp && !isHeldByWorker(call)) this.#proceed(step, id);
      else {
        if (state === "awaitingApproval") this.#approvals.checkReach(step, call);
        // The end of the pause is the moment to try again, not the end of the worker's wait.
        if (paused && data.held?.waitMs !== undefined) step.update(toolCalls, id, { held: { times: data.held.times } });
        continue;
      }
      told = true;
    }
    return told;
  }

  /** Runs when the session is loaded. After a deploy, it asks again for each approval that no longer stands. */
  onWake(step: Step): void {
    for (const call of step.open(toolCalls)) {
      if (call.data.started || !call.data.order || !UNSTARTED.includes(call.state)) continue;
      const reviewed = this.#review(step, call, true);
      if (reviewed?.kept.some((approval) => approval.state === "pending" && !this.#approvals.isDecidable(approval)))
        stopCall(step, call.id, "Nobody can decide its approval any more. Propose it again if it is still wanted.");
      // Its effect holds what it was cleared under, which a worker would refuse.
      else if (reviewed?.update && call.state === "running") step.tell(toolCalls, call.id, { type: "hold" });
    }
  }

  #authorise(step: Step, proposal: Proposal): Authorised | string {
    const { authority } = proposal;
    return isRevoked(step, authority, this.#requesterRoles)
      ? removalOf(authority)
      : authorise(step, proposal, this.#authoriser);
  }

  /** Takes on a call that has waited. `checked` says that a worker has just found no objection to it. */
  #proceed(step: Step, id: string, checked = false): void {
    const call = step.item(toolCalls, id) as ToolCall;
    if (!call.open) return;
    const { held, order } = call.data;
    if (isRevoked(step, authorityOfCall(step, call), this.#requesterRoles)) {
      stopCall(step, id, removalOf(authorityOfCall(step, call)));
      return;
    }
    if (held) step.update(toolCalls, id, { held: { times: held.times } });
    if (this.#isPaused(step) || step.catchingUp) {
      step.tell(toolCalls, id, { type: "hold" });
      return;
    }
    const { request } = this.#review(step, call, false) ?? {};
    if (!request) return;
    for (const feature of checked ? [] : this.#host.features) {
      const reason = feature.recheck?.(step, { ...request, carried: order?.carried ?? {} });
      if (reason === undefined) continue;
      this.#fail(step, id, `It did not run. ${reason}`);
      return;
    }
    this.#start(step, id, request.tool, checked);
  }

  /** Undefined if the call has failed its review, or now waits for approval again. */
  #review(step: Step, call: ToolCall, waking: boolean): Review | undefined {
    const { id, data } = call;
    const tool = this.find(data.tool);
    const approvals = this.#approvals.of(step, data);
    const reviewed = tool
      ? review(step, { call, tool, approvals, features: this.#host.features, waking })
      : `The tool "${data.tool}" no longer exists.`;
    if (typeof reviewed === "string") return void this.#fail(step, id, `It did not run. ${reviewed}`);
    const unusable = reviewed.update && subscribeFor(step, reviewed.request.tool, reviewed.request.input);
    if (unusable) return void this.#fail(step, id, `It did not run. ${unusable}`);
    if (reviewed.update) step.update(toolCalls, id, reviewed.update);
    if (reviewed.demands.length === 0) return reviewed;
    return void this.#approvals.ask(step, id, reviewed.demands, reviewed.kept, ASKED_AGAIN);
  }

  /**
   * A call that does outside work goes to a worker. So does any other, only to be checked there, unless it is `checked`
   * already: by a worker, or by the model call that has just proposed it.
   */
  #start(step: Step, id: string, tool: Tool, checked: boolean, parsed?: ParsedInput): void {
    if (this.#isPaused(step) || (step.catchingUp && !tool.run)) step.tell(toolCalls, id, { type: "hold" });
    else if (tool.run || !(checked || tool.purpose)) step.tell(toolCalls, id, { type: "proceed" });
    else if (tool.client && loop.get(step).forkedAt !== undefined)
      this.#fail(step, id, "It was not done: this session is a fork, and a fork never acts.");
    else if (tool.client) step.tell(toolCalls, id, { type: "awaitClient" });
    else this.#apply(step, step.item(toolCalls, id) as ToolCall, tool, parsed);
  }

  #apply(step: Step, call: ToolCall, tool: Tool, parsed: ParsedInput | undefined): void {
    const { id, data } = call;
    const { since, written = data.input } = data;
    const authority = authorityOfCall(step, call);
    arrivalsOf(step).applying = authority;
    try {
      const input = parsed ? parsed.value : inputFor(tool, data);
      const value = tool.apply?.(input, step as Step<Record<string, unknown>>, { ...authority, id, since, written });
      if (value instanceof Promise) {
        value.catch(() => {});
        throw new TypeError(`The \`apply\` of "${data.tool}" returned a promise. Do outside work in \`run\`.`);
      }
      step.tell(toolCalls, id, {
        type: "complete",
        data: isNewItem(value) ? this.#adopt(step, value, since) : { output: value },
      });
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      this.#fail(step, id, error.message);
    }
  }

  #edit(step: Step, approval: Approval, written: unknown, editor: Sender): void {
    const call = step.item(toolCalls, approval.data.call) as ToolCall;
    const name = call.data.tool;
    const tool = this.find(name) ?? step.refuse(`The tool "${name}" no longer exists.`);
    const parsed = parseInput(tool, written);
    if (typeof parsed === "string") step.refuse(parsed, "invalid_event");
    if (hasInput(call, parsed)) step.refuse("Nothing was changed.");
    // The call stays its requester's. The editor only joins those whom `notRequester` bars.
    const authority = alsoRequestedBy(authorityOfCall(step, call), [editor.sub]);
    const cleared = this.#authorise(step, { id: call.id, name, tool, parsed, authority });
    if (typeof cleared === "string") step.refuse(cleared);
    step.update(toolCalls, call.id, {
      input: parsed.input,
      written: parsed.written,
      order: cleared.order,
      editedBy: editor.sub,
    });
    // An edit never slips under `when`: somebody still has to say yes to what will run.
    const { askedBy } = approval.data;
    const fallback = { rule: (askedBy === undefined && tool.approval) || ruleOf(approval.data), askedBy };
    const why = { reason: `${editor.sub} edited the input.`, by: editor.sub };
    this.#approvals.ask(step, call.id, cleared.demands.length > 0 ? cleared.demands : [fallback], [], why);
  }

  /** A topic that has forgotten part of the run may have had a fact that nobody will now see. */
  #caughtUp(step: Step, { data }: Delivered): void {
    const { topic, complete } = data as { topic: string; complete: boolean };
    if (complete) return;
    for (const { id, data: call } of step.open(toolCalls)) {
      if (call.started || !this.#approvals.of(step, call).some(({ data }) => data.invalidatedBy.length > 0)) continue;
      stopCall(
        step,
        id,
        `Events about "${topic}" since this run began are no longer all known. Check how it stands now before you propose this again.`,
      );
    }
  }

  #adopt(step: Step, item: NewItem, since: number): { item: string } {
    if (this.#host.kinds.includes(item.newItem)) return { item: step.add(item, { since }) };
    throw new Error(`A tool returned a "${item.newItem}", which is not among the \`items\` of "${this.#host.name}".`);
  }

  #refuse(step: Step, id: string, reason: string, input: unknown): string {
    step.update(toolCalls, id, { input });
    this.#fail(step, id, reason);
    return id;
  }

  #fail(step: Step, id: string, reason: string): void {
    step.tell(toolCalls, id, { type: "fail", data: { reason } });
  }

  /** Release 0.1.0 stored no cause for an agent's pause. */
  #isPaused(step: Step): boolean {
    return pauseOf(step.state) !== undefined || (this.#host.hasModel === true && step.chartState === "paused");
  }
}

function isHeldByWorker({ data: { held } }: ToolCall): boolean {
  return held?.waitMs !== undefined || held?.untilReleased === true;
}

function checkTool({ name: agent, roles: own, events }: GateHost, name: string, tool: Tool): void {
  const owner = `Agent "${agent}", tool "${name}"`;
  if (!/^[\w-]{1,64}$/.test(name))
    throw new DefinitionError(`${owner}: a tool's name is up to 64 letters, digits, _ and -.`);
  if (!tool?.parameters) throw new DefinitionError(`${owner} must be made with \`tool()\`.`);
  // A tool that was spread into a new object has options that `tool()` has not seen.
  checkToolOptions(owner, tool);
  const roles = [...own, "operator", "auditor"];
  const viewer = tool.visibleTo?.find((role) => !roles.includes(role));
  if (viewer !== undefined)
    throw new DefinitionError(`${owner}: "${viewer}" is not one of its roles. ${hint(viewer, roles)}`);
  if (tool.approval) checkApprovalNames(owner, tool.approval, { roles, events: Object.keys(events) });
}
