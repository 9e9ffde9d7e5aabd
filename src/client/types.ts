/** What a client may send and will see, derived from the app's definitions. */
import type { BUILT_IN_EVENTS, EventToSend } from "../machines/events.ts";
import type { ItemView, SessionView } from "../machines/gateway.ts";
import type { JsonForm } from "../machines/json.ts";
import type { EventInput } from "../machines/records.ts";
import type { SessionTypes } from "../machines/session.ts";

interface Typed {
  readonly types: SessionTypes;
}

/** The type of an app, of an agent, or a union of agents. */
export type Source = Typed | { readonly agents: readonly Typed[] };

export type TypesOf<S> = S extends { agents: readonly (infer Agent)[] }
  ? TypesOf<Agent>
  : S extends Typed
    ? S["types"]
    : never;

export type Named<T extends SessionTypes, Name> = T extends unknown ? (Name extends T["name"] ? T : never) : never;

/** An event with no sender belongs to the app's own code. */
type Public<Events> = {
  [Type in keyof Events as Events[Type] extends { from: readonly [] } ? never : Type]: Events[Type];
};

type BuiltIn<Type extends keyof typeof BUILT_IN_EVENTS> = EventToSend<Pick<typeof BUILT_IN_EVENTS, Type>>;
type ToItem<Kind> = Kind extends { types: { events: infer Events } } ? EventToSend<Public<Events>> : never;
type Heard<Kind> = Kind extends { types: { listens: infer Events } } ? EventToSend<Public<Events>> : never;

/** The events that go to a session as a whole, and so also to a topic. */
export type TopicEvent<T extends SessionTypes> = T extends unknown
  ? unknown extends T["events"]
    ? Omit<EventInput, "item">
    : EventToSend<Public<T["events"]>> | Heard<T["items"]>
  : never;

export type SessionEvent<T extends SessionTypes> = unknown extends T["events"]
  ? EventInput
  :
      | ((TopicEvent<T> | BuiltIn<"addMember" | "removeMember" | "retryEvent" | "dismissEvent">) & {
          readonly item?: undefined;
        })
      | (BuiltIn<"resolve"> & { readonly item?: string })
      | (ToItem<T["items"]> & { readonly item: string });

type ViewOfKind<Kind> = Kind extends {
  types: { kind: infer Name extends string; state: infer State extends string; view: infer View };
}
  ? ItemView<Name, State, JsonForm<View>>
  : never;

export type ItemOf<T extends SessionTypes> = ViewOfKind<T["items"]>;

export type ViewOf<T extends SessionTypes> = Omit<SessionView<ItemOf<T>>, "state" | "view"> & {
  readonly state: T["state"];
  readonly view?: JsonForm<T["view"]>;
};
