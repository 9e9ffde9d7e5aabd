import { QueryClient, QueryClientProvider, type UseQueryResult, useQuery } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect, useState } from "react";
import {
  type AgentDescription,
  type Caller,
  type Client,
  createClient,
  type RequestOptions,
} from "troupe-runtime/client";
import type { AgentOutline } from "../../../src/server/oversight/outline.ts";
import { url } from "../address.ts";
import { Loading } from "../parts/basics.tsx";

/** Who is looking. The roles here only choose what to offer: the server decides what is allowed. */
export interface Viewer {
  readonly client: Client;
  readonly me: Caller;
  readonly operates: boolean;
  readonly audits: boolean;
  readonly oversees: boolean;
  readonly builds: boolean;
}

/** Long enough for a node to restart, and short enough that a person is not left guessing. */
const RETRY_MS = 20_000;

const ViewerContext = createContext<Viewer | undefined>(undefined);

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
  useEffect(() => {
    client.me().then((me) => {
      const [operates, audits] = [me.roles.includes("operator"), me.roles.includes("auditor")];
      setViewer({ client, me, operates, audits, oversees: operates || audits, builds: me.roles.includes("builder") });
    }, setRefusal);
  }, [client]);
  if (refusal) return props.refused(refusal);
  if (!viewer) return <Loading />;
  return (
    <ViewerContext value={viewer}>
      <QueryClientProvider client={queries}>{props.children}</QueryClientProvider>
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
}

/** Reads a route, and reads it again after any change that this person makes. */
export function useRead<T>(route: string, { query, everyMs, enabled, keep }: ReadOptions = {}): UseQueryResult<T> {
  const { client } = useViewer();
  return useQuery<T>({
    queryKey: [route, query],
    queryFn: ({ signal }) => client.request<T>("GET", route, { query, signal }),
    refetchInterval: everyMs,
    enabled,
    placeholderData: keep ? (previous) => previous as never : undefined,
  });
}

export const useAgent = (agent: string): UseQueryResult<AgentDescription> => useRead(url`/v1/agents/${agent}`);
export const useOutline = (agent: string, wanted = true): UseQueryResult<AgentOutline> =>
  useRead(url`/v1/agents/${agent}/outline`, { enabled: useViewer().oversees && wanted });
