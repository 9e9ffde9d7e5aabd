import type { App } from "../runtime/app.ts";

export interface WelcomeContext {
  readonly url: string;
  /** How to run the command line from where `dev` was started, such as `npx troupe`. */
  readonly command: string;
  /** Makes a token for the tenant `default`. */
  token(role: string, sub: string): Promise<string>;
}

/** An app's module may export one as `welcome`. `troupe dev` prints what it returns in place of its own advice. */
export type Welcome = (context: WelcomeContext) => string | Promise<string>;

/** Each agent's first role that may start a session. */
export function startersOf(app: App): Record<string, string | undefined> {
  const named = app.agents.filter(({ name }) => !name.startsWith("_"));
  return Object.fromEntries(
    named.map(({ name, roles }) => [name, [...roles].find(([, role]) => role.start)?.[0] ?? [...roles.keys()][0]]),
  );
}

/** What to do next with any app. */
export function advice(app: App, { url, command }: WelcomeContext): string {
  const starters = startersOf(app);
  const agent = app.agents.find(({ name }) => Object.hasOwn(starters, name));
  if (!agent) return "The app has no agents yet. Add one to `defineApp({ agents })`.";
  const { name, input, events } = agent;
  const role = starters[name] ?? "operator";
  const type = [...events].find(([, { from }]) => from.includes(role))?.[0] ?? "TYPE";
  const first = events.get("message")?.from.length
    ? `chat ${name}${input ? " --input JSON" : ""}`
    : input
      ? `start ${name} first JSON`
      : `send ${name} first ${type}${events.get(type)?.data ? " JSON" : ""}`;
  return `Agents: ${Object.keys(starters).join(", ")}

In another terminal, in this folder:
  ${command} ${first}
  ${command} sessions ${name}

For the console at ${url}/ or the API (${url}/openapi.json), get a token:
  ${command} token --role ${role} --sub me`;
}
