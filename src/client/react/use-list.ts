import { useCallback, useEffect, useRef, useState } from "react";
import type { Client, ListEntry } from "../index.ts";

export interface ListState {
  /** Undefined until the first answer. */
  readonly entries: readonly ListEntry[] | undefined;
  /** Whether the list goes on past `limit`. */
  readonly more: boolean;
  /** Why the latest read failed. The entries from before it stay. */
  readonly error: Error | undefined;
  /** Reads the list again now, as after a decision. */
  refresh(): void;
}

const UNREAD = { entries: undefined, more: false, error: undefined };

/** Keeps the caller's entries in a list, such as `inbox`, current by reading it every few seconds while the page is visible. */
export function useList(
  client: Pick<Client, "list">,
  name: string,
  { limit, everyMs = 3_000 }: { readonly limit?: number; readonly everyMs?: number } = {},
): ListState {
  const [read, setRead] = useState<{ client: unknown; name: string; state: Omit<ListState, "refresh"> }>();
  const readNow = useRef(() => {});
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let latest = 0;
    async function look(): Promise<void> {
      clearTimeout(timer);
      const turn = ++latest;
      const answer = await client.list(name, { limit }).then(
        ({ entries, next }) => ({ entries, more: next !== undefined, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (turn !== latest) return;
      setRead((old) => {
        const before = old?.client === client && old.name === name ? old.state : UNREAD;
        return { client, name, state: { ...before, ...answer } };
      });
      timer = setTimeout(lookIfVisible, everyMs);
    }
    const lookIfVisible = (): void => void (document.hidden || look());
    readNow.current = () => void look();
    document.addEventListener("visibilitychange", lookIfVisible);
    void look();
    return () => {
      latest++;
      clearTimeout(timer);
      readNow.current = () => {};
      document.removeEventListener("visibilitychange", lookIfVisible);
    };
  }, [client, name, limit, everyMs]);
  const refresh = useCallback(() => readNow.current(), []);
  return { ...(read?.client === client && read.name === name ? read.state : UNREAD), refresh };
}
