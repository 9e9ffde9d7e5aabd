import { type ReactNode, useEffect, useMemo, useState } from "react";
import type { ItemView, SessionView } from "troupe-runtime/client";
import { type Ref, sessionPath } from "../address.ts";
import { useAgent, useRead, useViewer } from "../identity/viewer.tsx";
import { Loaded } from "../parts/basics.tsx";
import { toneOf } from "../words.ts";
import { SceneContext } from "./context.ts";

const REFRESH_MS = 5_000;

interface SingleProps {
  readonly of: Ref;
  /** An item's id, or `session` for the session itself. */
  readonly id: string;
  /** Set once the item has left the list that it was found in. */
  readonly left?: boolean;
  children(item: ItemView | undefined): ReactNode;
}

/** Loads one item with no stream, because a list may hold more of them than a browser has connections. */
export function SingleItem({ of, id, left = false, children }: SingleProps): ReactNode {
  const { client, audits } = useViewer();
  const agent = useAgent(of.agent, of.session).data;
  const isRoot = !/^i\d+$/.test(id);
  const query = isRoot ? { limit: 0 } : { before: `i${Number(id.slice(1)) + 1}`, limit: 1 };
  // Each read by an auditor is recorded, so none is made that they did not ask for.
  // An item that has left this person's list may still wait for someone else, so it is followed until it is decided.
  const [isDecided, setDecided] = useState(false);
  const page = useRead<SessionView>(sessionPath(of), { query, everyMs: audits || isDecided ? undefined : REFRESH_MS });
  const state = isRoot ? page.data?.state : page.data?.items.find((item) => item.id === id)?.state;
  const hasEnded = left && page.data !== undefined && (state === undefined || ["good", "bad"].includes(toneOf(state)));
  if (hasEnded !== isDecided) setDecided(hasEnded);
  const { refetch } = page;
  useEffect(() => {
    if (left) void refetch();
  }, [left, refetch]);
  const scene = useMemo(() => {
    const session = client.session(of.agent, of.session);
    return { of: { agent: of.agent, session: of.session }, agent, send: session.send.bind(session) };
  }, [client, agent, of.agent, of.session]);
  return (
    <SceneContext value={scene}>
      <Loaded query={page}>
        {({ items, state, view, can }) =>
          children(
            isRoot ? { id: "session", kind: "session", state, view, can, at: 0 } : items.find((item) => item.id === id),
          )
        }
      </Loaded>
    </SceneContext>
  );
}
