/** Where tokens come from. They are kept per tab, so two people can sign in side by side, and end with the tab. */
import type { ConsoleSettings } from "../../../src/server/routes/console.ts";
import { currentPlace, setParameters } from "../address.ts";

export interface Credentials {
  /** Undefined while nobody is signed in. */
  readonly token: (() => Promise<string>) | undefined;
  /** Sends the browser to the identity provider, if there is one. */
  readonly signIn?: () => Promise<void>;
  /** Why the last attempt to sign in failed. */
  readonly failure?: Error;
  /** Left out where the server around the console signs people in and out. */
  signOut?(): Promise<void>;
}

const TOKEN = "troupe.token";
const CAST = "troupe.cast";
export const SIDE_BY_SIDE = "side-by-side";

export function enterWith(token: string, hash = location.hash): void {
  sessionStorage.setItem(TOKEN, token);
  history.replaceState(null, "", hash || "#/");
  location.reload();
}

export function hasLinkTokens(): boolean {
  const { path, query } = currentPlace();
  return query.has("token") || (path[0] === SIDE_BY_SIDE && query.has("pane"));
}

/** Takes a link's tokens out of the address and the history. The link's other parameters stay. */
export function takeLinkTokens(): void {
  if (!hasLinkTokens()) return;
  const { path, query } = currentPlace();
  if (path[0] === SIDE_BY_SIDE) sessionStorage.setItem(CAST, query.toString());
  else sessionStorage.setItem(TOKEN, query.get("token") ?? "");
  setParameters((kept) => {
    for (const name of path[0] === SIDE_BY_SIDE ? [...kept.keys()] : ["token"]) kept.delete(name);
  });
}

/** The parameters of the link that opened the side-by-side page. */
export function cast(): URLSearchParams {
  return new URLSearchParams(sessionStorage.getItem(CAST) ?? "");
}

export async function loadCredentials({ signIn, hostSignsIn }: ConsoleSettings): Promise<Credentials> {
  if (hostSignsIn) {
    sessionStorage.removeItem(CAST);
    return { token: async () => "" };
  }
  if (signIn) {
    // With a provider, a link must not be able to sign its reader in as somebody else.
    for (const key of [TOKEN, CAST]) sessionStorage.removeItem(key);
    return (await import("./openid.ts")).openIdCredentials(signIn);
  }
  const token = sessionStorage.getItem(TOKEN);
  return {
    token: token ? async () => token : undefined,
    async signOut() {
      sessionStorage.clear();
      location.replace(location.pathname);
    },
  };
}
