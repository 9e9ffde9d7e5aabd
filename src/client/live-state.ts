/** How frames change what a watcher knows. */

import type { TroupeError } from "../http/troupe-error.ts";
import type { ItemView, SessionView } from "../machines/gateway.ts";
import type { Frame } from "../runtime/frames.ts";

/** `missing`: the session does not exist yet, or is not the caller's. The client goes on looking for it. */
export type ConnectionStatus = "connecting" | "live" | "reconnecting" | "missing" | "closed";

/** Text that a model is still writing. It may be dropped, and it ends when its item is committed. */
export interface ProvisionalText {
  readonly stream: string;
  /** Left out for the main text. A model's reasoning comes on the channel `reasoning`. */
  readonly channel?: string;
  readonly item: string;
  readonly text: string;
}

export interface LiveState<View = SessionView> {
  readonly status: ConnectionStatus;
  /** Undefined until the first snapshot. `session.next` is set while there are older items to load. */
  readonly session: View | undefined;
  readonly texts: readonly ProvisionalText[];
  /** Why it is not live. */
  readonly error: TroupeError | undefined;
}

export const NOTHING_YET: LiveState = { status: "connecting", session: undefined, texts: [], error: undefined };

export function applyFrame(state: LiveState, frame: Frame): LiveState {
  const { session, texts } = state;
  switch (frame.type) {
    case "snapshot": {
      const { type: _, ...view } = frame;
      return { status: "live", session: view, texts: [], error: undefined };
    }
    case "change": {
      const { type: _, items, removed = [], keep, ended = [], ...root } = frame;
      const kept = keep && new Set(keep);
      const before = session?.items ?? [];
      const staying =
        kept || removed.length > 0
          ? before.filter(({ id }) => (kept?.has(id) ?? true) && !removed.includes(id))
          : before;
      return {
        status: "live",
        session: { ...root, items: merge(staying, items), next: keep ? root.next : session?.next },
        texts: ended.length > 0 ? texts.filter(({ stream }) => !ended.includes(stream)) : texts,
        error: undefined,
      };
    }
    case "token": {
      const { stream, channel, item, text } = frame;
      const isSame = (other: ProvisionalText): boolean => other.stream === stream && other.channel === channel;
      const known = texts.some(isSame) ? texts : [...texts, { stream, ...(channel && { channel }), item, text: "" }];
      return { ...state, texts: known.map((old) => (isSame(old) ? { ...old, text: old.text + text } : old)) };
    }
    case "reset":
      return { ...state, texts: texts.filter(({ stream }) => stream !== (frame.stream ?? stream)) };
    default:
      return state;
  }
}

/** Items in the session's order, where `newer` replaces `older`. */
export function merge(older: readonly ItemView[], newer: readonly ItemView[]): readonly ItemView[] {
  if (newer.length === 0) return older;
  const first = newer.reduce((least, item) => Math.min(least, place(item)), Number.POSITIVE_INFINITY);
  const untouched = older.findLastIndex((item) => place(item) < first) + 1;
  const tail = new Map([...older.slice(untouched), ...newer].map((item) => [item.id, item]));
  return older.slice(0, untouched).concat([...tail.values()].sort((a, b) => place(a) - place(b)));
}

function place({ id }: ItemView): number {
  return Number(id.slice(1));
}
