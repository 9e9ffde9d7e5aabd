import { z } from "zod";
import { sealExactly } from "../../machines/seal.ts";
import { type Allowance, asSession, idOf, post } from "../assignments/assignment.ts";
import { callKey, noteFootprint } from "../assignments/doubts.ts";
import { isRevoked } from "../authority.ts";
import { DefinitionError, messageOf, type NewItem, type Step } from "../engine.ts";
import type { Feature } from "../feature.ts";
import { memory } from "../memory.ts";
import { pauseOf } from "../pause.ts";
import { currentRun } from "../run.ts";
import { type AppliedCall, type Tool, ToolError, tool } from "../tool.ts";
import { type Child, type Party, TASK_INPUT } from "./delegates.ts";
import {
  type DelegationData,
  type DelegationHost,
  type DelegationKind,
  defineDelegation,
  footprintOfDelegation,
} from "./delegation-item.ts";
import { alreadyKnown } from "./facts.ts";

const DEFAULT_MAX_DEPTH = 5;
const MAX_OPEN_CHILDREN = 256;

export interface DelegationSetup extends DelegationHost {
  readonly children: readonly Child[];
  readonly maxDepth: number | undefined;
  /** Whether the app has an agent or a workflow of this name. */
  serves(agent: string): boolean;
  /** The budgets that the session's current run draws on, and so its children too. */
  allowances(step: Step): readonly Allowance[];
}

/** The call that hands the work over. */
export interface Order extends AppliedCall {
  /** The name under which it was called. */
  readonly name: string;
  readonly background?: boolean;
  /** The child only makes the parent's own calls, so its trigger names the parent's as `within`. */
  readonly inline?: boolean;
}

/** The keys of delegations that left a client's call unanswered. None is repeated before a person has written again. */
const unanswered = memory<readonly string[]>("unansweredBelow", []);
/** A digest of the members that the session's children last knew of. */
const membersBelow = memory("membersBelow", "");
/** Whether the session's children have been told that it is paused. */
const pausedBelow = memory("pausedBelow", false);

/** A tool's input is an object, so a child's input of any other type goes in the field `input`. */
export function isWrapped(schema: z.ZodType | undefined): boolean {
  return schema !== undefined && !(schema instanceof z.ZodObject);
}

const delegations = new WeakMap<Feature, Delegation>();

/** Hands work to other sessions. */
export class Delegation {
  readonly kind: DelegationKind;
  readonly #setup: DelegationSetup;

  /** The delegation of an agent that has one, from among its features. */
  static of(features: readonly Feature[]): Delegation {
    const [found] = features.flatMap((feature) => delegations.get(feature) ?? []);
    if (!found) throw new TypeError("This agent delegates to nobody.");
    return found;
  }

  constructor(setup: DelegationSetup) {
    const { maxDepth = 1 } = setup;
    if (!Number.isInteger(maxDepth) || maxDepth < 1) throw new DefinitionError("`maxDepth` is a whole number from 1.");
    this.#setup = setup;
    this.kind = defineDelegation(setup);
  }

  /** An item that starts the child once it is added. It throws a `ToolError` past a limit. */
  item(step: Step, child: Party, input: unknown, order: Order): NewItem {
    const { id: call, name, written, since, as, requestedBy, outsider, background } = order;
    const { agent, session } = step.address;
    const above = post.get(step)?.lineage;
    const ancestors = [...(above?.ancestors ?? []), { agent, session }];
    const depth = ancestors.length;
    const own = this.#setup.maxDepth;
    const maxDepth = above ? Math.min(above.maxDepth, own ?? above.maxDepth) : (own ?? DEFAULT_MAX_DEPTH);
    if (depth > maxDepth) throw new ToolError(`Work can be handed on only ${maxDepth} deep. Do this part yourself.`);
    if (step.open(this.kind).length >= MAX_OPEN_CHILDREN)
      throw new ToolError(`${MAX_OPEN_CHILDREN} children are already at work. Wait for some to end.`);
    try {
      sealExactly(input);
    } catch (error) {
      throw new ToolError(`The input of ${child.name} cannot be stored as its schema made it. ${messageOf(error)}`);
    }
    if (step.open(this.kind).length === 0) membersBelow.set(step, idOf(step.members));
    const id = idOf(agent, session, step.mint("c"), step.now);
    const parent = { agent, session, run: currentRun(step)?.id, call };
    const known = alreadyKnown(step, depth - 1, since);
    return this.kind.create({
      child: { agent: child.name, session: id },
      call,
      outsider,
      key: callKey(name, written),
      input: child.input && input,
      // A child has one answer to give, so it waits for all that it delegates.
      background: background && !above,
      assignment: {
        id,
        trigger: { type: "delegation", name: agent, parent, depth, ...(order.inline && { within: order.trigger }) },
        as,
        requestedBy,
        instruction: child.input ? undefined : (input as { task?: string } | undefined)?.task,
        parentage: step.parentage(as),
        lineage: { ancestors, known, maxDepth, allowances: this.#setup.allowances(step) },
      },
    });
  }

  /** With `offered`, the model gets a tool named after each child. */
  feature(offered: boolean): Feature {
    const { children } = this.#setup;
    const feature: Feature = {
      name: "delegation",
      items: [this.kind],
      tools: offered ? Object.fromEntries(children.map((child) => [child.party.name, this.tool(child)])) : {},
      agents: children.flatMap(({ definition }) => definition ?? []),
      on: {
        message(step) {
          if (unanswered.get(step).length > 0) unanswered.set(step, []);
        },
      },
      gate: (step, { name, written }) =>
        unanswered.get(step).length > 0 && unanswered.get(step).includes(callKey(name, written))
          ? { deny: "The person's client may already have done this for the last child. Ask them what happened." }
          : undefined,
      onItems(step, changes) {
        for (const { item } of changes) {
          const { acted, key } = item.kind === "delegation" ? (item.data as DelegationData) : ({} as DelegationData);
          if (acted === "unanswered" && key && !unanswered.get(step).includes(key))
            unanswered.set(step, [...unanswered.get(step), key]);
          if (item.kind === "delegation")
            noteFootprint(step, item.id, footprintOfDelegation(item.state, item.data as DelegationData));
        }
      },
      onWake: (step) => {
        // During a rolling deploy the agent may only be new to this node, so an operator decides whether it has gone.
        for (const { id, data } of step.open(this.kind)) {
          const missing = !this.#setup.serves(data.child.agent) || undefined;
          if (missing !== data.missing) step.update(this.kind, id, { missing });
        }
      },
      onQuiet: (step) => {
        this.#passPauseDown(step);
        if (step.caller) this.#followMembers(step);
      },
    };
    delegations.set(feature, this);
    return feature;
  }

  /**
   * What a removed member asked for stops in the whole tree, as their calls in the root do. The other children are
   * woken, to see whether anyone is left who can decide their approvals.
   */
  #followMembers(step: Step): void {
    const running = step.open(this.kind).filter(({ state }) => state === "running");
    if (running.length === 0 || idOf(step.members) === membersBelow.get(step)) return;
    membersBelow.set(step, idOf(step.members));
    for (const { id, data } of running) {
      const authority = { as: data.assignment.as, outsider: data.outsider };
      if (!step.parent && isRevoked(step, authority, this.#setup.controllers))
        step.tell(this.kind, id, { type: "cancel" });
      else step.send(data.child, { type: "work.membersChanged" }, { as: asSession(step), awaited: true });
    }
  }

  #passPauseDown(step: Step): void {
    const paused = pauseOf(step.state) !== undefined;
    if (paused === pausedBelow.get(step)) return;
    pausedBelow.set(step, paused);
    for (const { state, data } of step.open(this.kind)) {
      if (state === "running")
        step.send(data.child, { type: "work.paused", data: paused }, { as: asSession(step), awaited: true });
    }
  }

  /** The tool that hands work to a child. `task` is its input if the child declares none. */
  tool({ party, description, approval, background }: Child, name = party.name, task: z.ZodType = TASK_INPUT): Tool {
    const schema = party.input ?? task;
    const wrapped = isWrapped(schema);
    return tool({
      description: description ?? party.description ?? `Hand a task to ${party.name}.`,
      input: wrapped ? z.object({ input: schema }) : schema,
      approval,
      apply: (input, step, call) =>
        this.item(step, party, wrapped ? (input as { input: unknown }).input : input, { ...call, name, background }),
    });
  }
}
