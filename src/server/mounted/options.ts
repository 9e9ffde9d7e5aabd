import { DefinitionError } from "../../machines/problem.ts";
import { checkOptions, optionsOf } from "../../machines/strict-options.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** Who the host says that a request is from. */
export interface HostIdentity {
  readonly sub: string;
  readonly tenant: string;
  readonly roles: readonly string[];
  /** For access rules that are functions. */
  readonly claims?: Readonly<Record<string, unknown>>;
  /** When the sign-in ends, in milliseconds since 1970. Streams end then too. */
  readonly expiresAt?: number;
}

type MaybeIdentity = HostIdentity | null | undefined;

export interface HandlerOptions<HostRequest> {
  /** The host's own sign-in. Nothing means 401. It is not asked about public routes, and must not read the body. */
  authenticate(request: HostRequest): MaybeIdentity | Promise<MaybeIdentity>;
  /** The path under which the host passes requests on, such as `/api/troupe`. The default is the root. */
  readonly basePath?: string;
  /** The origins of other sites whose pages may call the API with the person's cookies. The default is none. */
  readonly origins?: readonly string[];
  /** False serves the API alone. */
  readonly console?: boolean;
  /** More reasons why the node is not ready, for `/readyz`. */
  readonly problems?: () => readonly string[];
}

export interface HandlerSettings<HostRequest> extends HandlerOptions<HostRequest> {
  /** Empty, or with a slash at its start and none at its end. */
  readonly basePath: string;
  readonly origins: readonly string[];
}

const OPTIONS = optionsOf<HandlerOptions<unknown>>({
  authenticate: true,
  basePath: true,
  origins: true,
  console: true,
  problems: true,
});

export function settingsOf<HostRequest>(
  owner: string,
  runtime: Runtime,
  options: HandlerOptions<HostRequest>,
): HandlerSettings<HostRequest> {
  if (!runtime?.roles?.includes("api"))
    throw new DefinitionError(`${owner} needs a started runtime with the api role. Is an \`await\` missing?`);
  checkOptions(owner, options, OPTIONS);
  const { authenticate, basePath = "", origins = [] } = options;
  if (typeof authenticate !== "function")
    throw new DefinitionError(`${owner} needs \`authenticate\`, a function from a request to its sender.`);
  if (/[?#]|\/\//.test(basePath)) throw new DefinitionError(`${owner}: \`basePath\` is a path, such as "/troupe".`);
  const wrong = origins.find((origin) => !URL.canParse(origin) || new URL(origin).origin !== origin);
  if (wrong !== undefined)
    throw new DefinitionError(`${owner}: "${wrong}" in \`origins\` must look like https://app.example.com.`);
  return { ...options, basePath: new URL(basePath, "http://host").pathname.replace(/\/$/, ""), origins };
}
