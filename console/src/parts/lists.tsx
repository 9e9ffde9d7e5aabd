import { useQueryClient } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { type ListState, useList } from "troupe-runtime/react";
import { CURSORS, setParameters, usePlace } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button } from "./basics.tsx";

/** A list that is also read again after each change that this person makes. */
export function useLiveList(name: string, limit: number): ListState {
  const list = useList(useViewer().client, name, { limit });
  const changes = useQueryClient().getMutationCache();
  const { refresh } = list;
  useEffect(
    () =>
      changes.subscribe((event) => event.type === "updated" && event.mutation.state.status !== "pending" && refresh()),
    [changes, refresh],
  );
  return list;
}

/** Walks a list by its cursors. `pager` takes the `next` of the page in view. */
export function usePages(): {
  cursor: string | undefined;
  pager(next: string | undefined): ReactNode;
} {
  const cursors = usePlace().query.getAll(CURSORS);
  const setCursors = (walked: readonly string[]): void =>
    setParameters((query) => {
      query.delete(CURSORS);
      for (const cursor of walked) query.append(CURSORS, cursor);
    });
  const cursor = cursors.at(-1);
  return {
    cursor,
    pager: (next) =>
      (next !== undefined || cursor !== undefined) && (
        <div className="row">
          <span className="muted">Page {cursors.length + 1}</span>
          <span className="push" />
          <Button disabled={cursor === undefined} onClick={() => setCursors(cursors.slice(0, -1))}>
            <ChevronLeft /> Previous
          </Button>
          <Button
            disabled={next === undefined || next === cursor}
            onClick={() => setCursors([...cursors, next as string])}
          >
            Next <ChevronRight />
          </Button>
        </div>
      ),
  };
}

const SETTLE_MS = 150;

/** The value once it has stopped changing, so that typing or dragging makes one request. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
