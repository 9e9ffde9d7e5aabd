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

/** Changes the page's parameters in place, so that Back from another page returns to them. */
export function setParameters(change: (query: URLSearchParams) => void): void {
  const { query } = currentPlace();
  change(query);
  const [path] = location.hash.split("?");
  history.replaceState(null, "", `${path || "#/"}${query.size > 0 ? `?${query}` : ""}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** The parameter that holds the cursors of a list's pages so far. */
export const CURSORS = "after";

/** A list's filter, kept in the link. Changing it returns to the first page. */
export function useParameter(name: string): [value: string, setValue: (value: string) => void] {
  const setValue = (value: string): void =>
    setParameters((query) => {
      query.delete(CURSORS);
      if (value === "") query.delete(name);
      else query.set(name, value);
    });
  return [usePlace().query.get(name) ?? "", setValue];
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
