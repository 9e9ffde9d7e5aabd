import { useCallback, useSyncExternalStore } from "react";
import type { Outbox, UnsentRequest } from "../outbox.ts";

/**
 * The requests that the server has not been heard to accept, to show as sending, not sent or refused.
 *
 * @example
 * const waiting = useUnsent(outbox).filter(({ state }) => state === "notSent");
 */
export function useUnsent(outbox: Outbox): readonly UnsentRequest[] {
  return useSyncExternalStore(outbox.subscribe, () => outbox.unsent);
}

/**
 * Like `useState`, for what a person is typing. It outlives the page, until it is set to undefined.
 *
 * @example
 * const [text = "", setText] = useDraft<string>(outbox, `message/${sessionId}`);
 */
export function useDraft<Value>(
  { drafts }: Outbox,
  name: string,
): [draft: Value | undefined, setDraft: (value: Value | undefined) => void] {
  const draft = useSyncExternalStore(drafts.subscribe, () => drafts.get(name) as Value | undefined);
  return [draft, useCallback((value) => drafts.set(name, value), [drafts, name])];
}
