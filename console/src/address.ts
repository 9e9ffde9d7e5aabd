/** Pages live in the fragment, so that no server ever sees a link's tokens and any node can serve any page. */
import { useMemo, useSyncExternalStore } from "react";

export interface Place {
  readonly path: readonly string[];
  readonly query: URLSearchParams;
}

export function currentPlace(hash = location.hash): Place {
  const [path = "", ...query] = hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(query.join("?")) };
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function subscribe(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function usePlace(): Place {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => currentPlace(hash), [hash]);
}

/** A template tag that encodes each value as one part of a path or a query. */
export function url(parts: TemplateStringsArray, ...values: readonly (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

export interface Ref {
  readonly agent: string;
  readonly session: string;
}

export const agentLink = (agent: string): string => url`#/agents/${agent}`;
export const sessionLink = ({ agent, session }: Ref): string => url`#/agents/${agent}/sessions/${session}`;
export const sessionPath = ({ agent, session }: Ref): string => url`/v1/agents/${agent}/sessions/${session}`;

/** Sorts by age and reads well. It does not need `randomUUID`, which pages without TLS lack. */
export function newSessionId(): string {
  const [random = 0] = crypto.getRandomValues(new Uint32Array(1));
  return `${new Date().toISOString().slice(0, 10)}-${random.toString(36)}`;
}
