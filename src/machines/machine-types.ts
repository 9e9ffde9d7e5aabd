import {
  type AnyStateMachine,
  createMachine,
  type MachineConfig,
  type MachineContext,
  type ParameterizedObject,
  type PromiseActorLogic,
} from "xstate";
import type { Effect } from "./effect.ts";

type ActorsOf<Effects> = {
  [Name in keyof Effects & string]: Effects[Name] extends Effect<infer Input, infer Output>
    ? { src: Name; logic: PromiseActorLogic<Output, Input>; id: string | undefined }
    : never;
}[keyof Effects & string];

type ActionsOf<Names extends string> = { [Name in Names]: { type: Name; params: unknown } }[Names];

/** An XState machine's config, whose context is the item's data and whose actors are its effects. */
export type ChartConfig<Data, Event extends { type: string }, Effects, Actions extends string> = Omit<
  MachineConfig<Data & MachineContext, Event, ActorsOf<Effects>, ActionsOf<Actions>, ParameterizedObject, string>,
  "context"
>;

export interface ChartImplementations<Data, Event> {
  readonly guards?: Readonly<Record<string, (args: { context: Data; event: Event }) => boolean>>;
  /** Milliseconds, for the names used in `after`. Text such as "3d" needs no entry, and Infinity sets no timer. */
  readonly delays?: Readonly<Record<string, number | ((args: { context: Data; event: Event }) => number)>>;
}

export type TypedMachine<State extends string> = AnyStateMachine & { readonly stateNames?: State };

type StatesOf<Config> = Config extends { type: "parallel" }
  ? string
  : Config extends { states: infer States }
    ? keyof States & string
    : string;

/** XState's `createMachine`, typed for one item kind or session. */
export type ChartBuilder<Data, Event extends { type: string }, Effects, Actions extends string> = <
  const Config extends ChartConfig<Data, Event, Effects, Actions>,
>(
  config: Config,
  implementations?: ChartImplementations<Data, Event>,
) => TypedMachine<StatesOf<Config>>;

export function machineBuilder(id: string): (config: object, implementations?: object) => AnyStateMachine {
  return (config, implementations) => createMachine({ id, ...config } as never, implementations as never);
}
