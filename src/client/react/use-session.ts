import { createStore } from "@xstate/store";
import { useSelector } from "@xstate/store-react";
import { useEffect, useMemo, useRef, useState } from "react";
import type { SessionTypes } from "../../machines/session.ts";
import type { Client, LiveSession, LiveState, SessionClient, ViewOf, WatchOptions } from "../index.ts";
import { NOTHING_YET } from "../live-state.ts";
import type { Named } from "../types.ts";

export interface SessionState<T extends SessionTypes = SessionTypes> extends LiveState<ViewOf<T>> {
  readonly send: SessionClient<T>["send"];
  readonly start: SessionClient<T>["start"];
  /** Adds the page of items before those that are loaded. There is one while `session.next` is set. */
  loadOlder(): Promise<void>;
}

const unconnected = createStore({ context: NOTHING_YET, on: {} });

/** Follows the caller's view of a session while the component is mounted. Keep `client` the same between renders. */
export function useSession<T extends SessionTypes, Name extends T["name"]>(
  client: Client<T>,
  agent: Name,
  id: string,
  { tools }: WatchOptions = {},
): SessionState<Named<T, Name>> {
  type View = ViewOf<Named<T, Name>>;
  const session = useMemo(() => client.session(agent, id), [client, agent, id]);
  const [watch, setWatch] = useState<{ of: unknown; live: LiveSession<View> }>();
  // The tools may be new functions in each render, which must not open the stream again.
  const latestTools = useRef(tools);
  useEffect(() => {
    latestTools.current = tools;
  });
  useEffect(() => {
    const live = session.watch({
      get tools() {
        return latestTools.current;
      },
    });
    setWatch({ of: session, live });
    return () => live.close();
  }, [session]);
  // Between a change of session and its effect, the old session's items must not show under the new one's name.
  const live = watch?.of === session ? watch.live : undefined;
  const store = live?.store ?? (unconnected as unknown as LiveSession<View>["store"]);
  const state = useSelector(store, ({ context }) => context);
  const verbs = useMemo(
    () => ({
      send: session.send.bind(session),
      start: session.start.bind(session) as typeof session.start,
      loadOlder: async () => live?.loadOlder(),
    }),
    [session, live],
  );
  return useMemo(() => ({ ...state, ...verbs }), [state, verbs]);
}
