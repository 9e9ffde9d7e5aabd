import type { WelcomeContext } from "../app/welcome.ts";
import type { App } from "../runtime/runtime.ts";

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
