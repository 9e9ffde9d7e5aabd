/** Has the server check a definition as it is typed, and words the faults as the form would. */
import { useQuery } from "@tanstack/react-query";
import { TroupeError } from "troupe-runtime/client";
import type { Fault } from "../../../src/app/builder/shapes.ts";
import { useViewer } from "../identity/viewer.tsx";
import { useSettled } from "../parts/lists.tsx";

/** The settings that the server's messages name, by their titles in the form. */
const TITLES: Readonly<Record<string, string>> = {
  cron: "Times",
  every: "Every",
  timeZone: "Time zone",
  to: "It leads to",
  sets: "Fields to fill in",
};

export function faultsOf(error: unknown): Fault[] | undefined {
  const faults = error instanceof TroupeError ? (error.details?.faults as Fault[] | undefined) : undefined;
  return faults?.map((fault) => ({
    ...fault,
    message: fault.message.replace(/`(\w+)`/g, (_, key: string) => `“${TITLES[key] ?? key}”`),
  }));
}

export function useFaults(document: object, enabled: boolean): readonly Fault[] {
  const { client } = useViewer();
  const text = useSettled(JSON.stringify(document));
  const checked = useQuery<Fault[]>({
    queryKey: ["faults", text],
    enabled,
    staleTime: "static",
    gcTime: 0,
    placeholderData: (previous) => previous,
    queryFn: ({ signal }) =>
      client.request("POST", "/v1/builder/check", { body: { document: JSON.parse(text) }, signal }).then(
        (): Fault[] => [],
        (error: unknown) => faultsOf(error) ?? Promise.reject(error),
      ),
  });
  return (enabled && checked.data) || [];
}
