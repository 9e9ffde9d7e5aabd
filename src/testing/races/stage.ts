import type {
  App,
  Caller,
  Duration,
  EventInput,
  ItemView,
  JournalEntry,
  SessionDefinition,
  SessionView,
} from "../../agent/engine.ts";
import { type Address, sessionKey } from "../../machines/address.ts";
import type { PromiseOptions } from "../promises/check.ts";
import type { Witness } from "../promises/witness.ts";
import { type Call, WitnessedClient } from "../promises/witnessed-client.ts";
import type { SeatOptions } from "../stage.ts";

/** One participant. What a crash cuts off is sent again under the same key, as a client does. */
export interface RaceSeat {
  start(input?: unknown): Promise<void>;
  send(event: EventInput): Promise<void>;
  say(text: string): Promise<void>;
  publish(topic: string, event: EventInput): Promise<void>;
  view(): Promise<SessionView>;
  /** The latest item of this kind in the participant's view. It throws if there is none. */
  item(kind: string): Promise<ItemView>;
}

export interface RaceStage {
  as(role: string | readonly string[], options?: SeatOptions): RaceSeat;
  /** Moves the clock, and fires what is then due. */
  advance(duration: Duration): Promise<void>;
  /** Everything that a session has stored, in order. */
  journal(of?: Pick<SeatOptions, "agent" | "session" | "tenant">): Promise<readonly JournalEntry[]>;
}

/** One story's app and outside world. It must behave the same each time that it is made. */
export interface RaceScene {
  readonly app: App | SessionDefinition;
  /** Leads up to the race. Each of its events is followed to its end, with no crash. */
  given?(stage: RaceStage): unknown;
  /** One record for each party, of what it does in order. Each action is named as it should read in a story. */
  readonly concurrently: readonly Readonly<Record<string, ((stage: RaceStage) => unknown) | undefined>>[];
  /** Runs when a story has come to rest. It throws, or returns false, if the outcome is wrong. */
  invariant?(stage: RaceStage): unknown;
  /** Also checks Troupe's own promises about facts, repeats, views, authority, approvals and waiting. */
  readonly promises?: boolean | PromiseOptions;
  /** Runs after each story. */
  cleanUp?(): unknown;
}

export interface StageSetup {
  readonly app: App;
  readonly call: Call;
  readonly witness: Witness | undefined;
  advance(duration: Duration): Promise<void>;
}

export function raceStage({ app, call, advance, witness }: StageSetup): RaceStage {
  const addressOf = ({ agent, session = "test", tenant = "default" }: SeatOptions = {}): Address => ({
    tenant,
    session,
    agent: agent ?? (app.agents[0] as SessionDefinition).name,
  });
  return {
    advance,
    journal: (of) => call(async (runtime) => (await runtime.admin.dump(addressOf(of))).journal),
    as(role, options = {}) {
      const address = addressOf(options);
      const roles = [role].flat();
      const caller: Caller = {
        sub: options.sub ?? roles.join("+"),
        roles,
        tenant: address.tenant,
        claims: options.claims,
      };
      const client = new WitnessedClient(caller, call, witness);
      return {
        start: (input) => client.start(address, input),
        send: (event) => client.send(address, event),
        say: (text) => client.send(address, { type: "message", data: { text } }),
        publish: (topic, event) => client.publish(topic, event),
        view: () => client.view(address),
        async item(kind) {
          const found = (await client.view(address)).items.findLast((item) => item.kind === kind);
          if (!found) throw new Error(`${caller.sub} sees no ${kind} in ${sessionKey(address)}.`);
          return found;
        },
      };
    },
  };
}
