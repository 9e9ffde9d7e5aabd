/** How every change that a person makes is run, and how its refusal reaches them. */
import { type UseMutationResult, useMutation, useQueryClient } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { TroupeError } from "troupe-runtime/client";
import { useViewer } from "../identity/viewer.tsx";

/** A refusal that leaves the screen sooner than this has not been read. */
const READING_MS = 5_000;

/** The person gave the request up, so there is nothing to tell them. */
export const isDiscarded = (error: unknown): boolean => error instanceof TroupeError && error.code === "discarded";

/** The event is stored, and waits for an operator. Its text must not be offered again, or it would be sent twice. */
export const isStored = (error: unknown): boolean => error instanceof TroupeError && error.code === "handler_failed";

/**
 * Runs a change, and then reloads whatever the page shows: a refusal too means that the page was out of date.
 * That reload often removes the very button that was refused, so the page's banner then shows the refusal under `title`.
 */
export function useChange<Input = void, Output = unknown>(
  title: string,
  run: (input: Input) => Promise<Output>,
): UseMutationResult<Output, Error, Input> & { markRead(): void } {
  const queries = useQueryClient();
  const { reportRefusal } = useViewer();
  const shown = useRef<{ title: string; error: Error; at: number }>(undefined);
  const isMounted = useRef(true);
  useEffect(
    () => () => {
      isMounted.current = false;
      if (shown.current && Date.now() - shown.current.at < READING_MS) reportRefusal(shown.current);
    },
    [reportRefusal],
  );
  const markRead = (): void => {
    shown.current = undefined;
  };
  const change = useMutation({
    mutationFn: run,
    onMutate: markRead,
    onError(error) {
      if (isDiscarded(error)) return;
      if (isMounted.current) shown.current = { title, error, at: Date.now() };
      else reportRefusal({ title, error });
    },
    onSettled: () => void queries.invalidateQueries(),
  });
  return { ...change, markRead };
}
