import { QueryClient, QueryClientProvider, type UseQueryResult, useQuery } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect, useState } from "react";
import {
  type AgentDescription,
  type Caller,
  type Client,
  createClient,
  type Outbox,
  type RequestOptions,
  TroupeError,
} from "troupe-runtime/client";
import type { AgentOutline } from "../../../src/server/oversight/outline.ts";
import { url } from "../address.ts";
import { Loading } from "../parts/basics.tsx";

/** Who is looking. The roles here only choose what to offer: the server decides what is allowed. */
export interface Viewer {
  readonly client: Client;
  readonly outbox: Outbox;
  /** Shows a refusal in the page's banner. */
  reportRefusal(refusal: Omit<Refusal, "id">): void;
  readonly me: Caller;
  readonly operates: boolean;
  readonly audits: boolean;
  readonly oversees: boolean;
  readonly builds: boolean;
}

export interface Refusal {
  readonly id: number;
  readonly title: string;
  readonly error: Error;
}

interface Refusals {
  readonly refusals: readonly Refusal[];
  dismiss(refusal: Refusal): void;
}

/** Long enough for a node to restart, and short enough that a person is not left guessing. */
const RETRY_MS = 20_000;

const ViewerContext = createContext<Viewer | undefined>(undefined);
const RefusalsContext = createContext<Refusals>({ refusals: [], dismiss() {} });
export const useRefusals = (): Refusals => use(RefusalsContext);

/** Gives its children a client and a cache of their own, so that nothing read for one person shows for another. */
export function ViewerScope(props: {
  token(): Promise<string>;
  refused(error: Error): ReactNode;
  children: ReactNode;
}): ReactNode {
  const [queries] = useState(
    () =>
      new QueryClient({
        defaultOptions: {
          queries: { retry: false, networkMode: "always", refetchOnWindowFocus: false },
          mutations: { networkMode: "always" },
        },
      }),
  );
  const [viewer, setViewer] = useState<Viewer>();
  const [refusal, setRefusal] = useState<Error>();
  const [client] = useState(() =>
    createClient({
      url: location.pathname.replace(/\/[^/]*$/, ""),
      token: props.token,
      retryForMs: RETRY_MS,
      async fetch(address, init) {
        const response = await fetch(address, init);
        if (response.status === 401)
          setRefusal(new Error(((await response.clone().json()) as { detail: string }).detail));
        return response;
      },
    }),
  );
  const [refusals, setRefusals] = useState<readonly Refusal[]>([]);
  useEffect(() => {
    let reported = 0;
    const reportRefusal: Viewer["reportRefusal"] = ({ title, error }) => {
      const added = { id: reported++, title, error };
      setRefusals((shown) => [...shown, added]);
    };
    const opening = Promise.all([client.me(), client.openOutbox(localStorage)]);
    opening.then(([me, outbox]) => {
      const [operates, audits, builds] = [
        me.roles.includes("operator"),
        me.roles.includes("auditor"),
        me.roles.includes("builder"),
      ];
      setViewer({ client, outbox, reportRefusal, me, operates, audits, oversees: operates || audits, builds });
    }, setRefusal);
  }, [client]);
  // After a 401 the page asks for a new sign-in, which may be another person's.
  useEffect(() => refusal && viewer?.outbox.close(), [refusal, viewer]);
  const dismiss = (dismissed: Refusal): void => setRefusals(refusals.filter((other) => other !== dismissed));
  if (refusal) return props.refused(refusal);
  if (!viewer) return <Loading />;
  return (
    <ViewerContext value={viewer}>
      <RefusalsContext value={{ refusals, dismiss }}>
        <QueryClientProvider client={queries}>{props.children}</QueryClientProvider>
      </RefusalsContext>
    </ViewerContext>
  );
}

export function useViewer(): Viewer {
  return use(ViewerContext) as Viewer;
}

interface ReadOptions extends Pick<RequestOptions, "query"> {
  readonly everyMs?: number;
  readonly enabled?: boolean;
  /** Goes on showing the last answer while the one for a new query loads. */
  readonly keep?: boolean;
  /** For an answer that never changes. */
  readonly once?: boolean;
}

const READ_AGAIN_MS = 3_000;

/** Reads a route, and reads it again after any change that this person makes, or after it got no answer. */
export function useRead<T>(
  route: string,
  { query, everyMs, enabled, keep, once }: ReadOptions = {},
): UseQueryResult<T> {
  const { client } = useViewer();
  return useQuery<T>({
    queryKey: [route, query],
    queryFn: ({ signal }) => client.request<T>("GET", route, { query, signal }),
    refetchInterval: ({ state: { error } }) =>
      everyMs ?? (error instanceof TroupeError && error.retryable && READ_AGAIN_MS),
    enabled,
    staleTime: once ? "static" : 0,
    placeholderData: keep ? (previous) => previous as never : undefined,
  });
}

/** With `session`, describes the version that the session runs on. */
export const useAgent = (agent: string, session?: string): UseQueryResult<AgentDescription> =>
  useRead(url`/v1/agents/${agent}`, { query: { session } });
export const useOutline = (agent: string, wanted = true): UseQueryResult<AgentOutline> =>
  useRead(url`/v1/agents/${agent}/outline`, { enabled: useViewer().oversees && wanted });
