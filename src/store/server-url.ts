import { readFileSync } from "node:fs";

export interface ServerUrl {
  /** In lower case, without the colon. */
  readonly scheme: string;
  readonly servers: readonly { readonly host: string; readonly port: number | undefined }[];
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly path: readonly string[];
  readonly query: URLSearchParams;
}

/**
 * Reads `scheme://[user:password@]host:port[,host:port...][/path][?query]`, which `URL` alone cannot because of
 * the list of hosts. Errors name `setting` and never repeat the text, which may hold a password.
 */
export function parseServerUrl(setting: string, text: string, schemes: readonly string[]): ServerUrl {
  const invalid = (): Error =>
    new Error(
      `${setting} must look like ${schemes[0]}://[user:password@]host:port, with special characters ` +
        `percent-encoded. Its scheme is one of: ${schemes.join(", ")}.`,
    );
  const [, scheme = "", list = "", rest = ""] =
    /^([\w+]+):\/\/((?:[^/?,]|,\s*(?:[\w+]+:\/\/)?)+)(.*)$/.exec(text.trim()) ?? [];
  if (!schemes.includes(scheme.toLowerCase())) throw invalid();
  try {
    const urls = list.split(/,\s*(?:[\w+]+:\/\/)?/).map((server) => new URL(`any://${server}${rest}`));
    const [first] = urls;
    if (!first || urls.some((url) => url.hostname === "" || url.hash !== "")) throw invalid();
    return {
      scheme: scheme.toLowerCase(),
      servers: urls.map((url) => ({ host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port) || undefined })),
      username: decodeURIComponent(first.username) || undefined,
      password: decodeURIComponent(first.password) || undefined,
      path: first.pathname.split("/").filter(Boolean).map(decodeURIComponent),
      query: first.searchParams,
    };
  } catch {
    throw invalid();
  }
}

/** The PEM files that the URL's `ca`, `cert` and `key` parameters name. */
export function tlsFiles({ query }: ServerUrl): { ca?: string; cert?: string; key?: string } {
  const named = [...query].filter(([name]) => name === "ca" || name === "cert" || name === "key");
  return Object.fromEntries(named.map(([name, path]) => [name, readFileSync(path, "utf8")]));
}
