/** Gives operators a route and two commands for sessions that have reached their limit. */
import { command, type Extension, route } from "troupe-runtime";
import { path } from "troupe-runtime/client";

export const STOPPED_SESSIONS = "action-limit";

interface StoppedSessions {
  readonly sessions: readonly { readonly agent: string; readonly session: string }[];
}

export const actionLimitExtension: Extension = {
  name: "action-limit",
  routes: [
    route({
      method: "GET",
      path: "/v1/action-limit/stopped",
      summary: "List the sessions that have reached their limit of actions.",
      access: ["operator"],
      async handle({ runtime, caller }): Promise<StoppedSessions> {
        const { entries } = await runtime.list(caller, STOPPED_SESSIONS);
        return { sessions: entries.map(({ agent, session }) => ({ agent, session })) };
      },
    }),
  ],
  commands: [
    command({
      usage: "limit stopped",
      summary: "List the sessions that have reached their limit of actions.",
      role: "operator",
      async run({ connect, print }) {
        const client = await connect();
        const stopped = await client.request<StoppedSessions>("GET", "/v1/action-limit/stopped");
        print(stopped, stopped.sessions.map(({ agent, session }) => `${agent} ${session}`).join("\n") || "None.");
      },
    }),
    command({
      usage: "limit allow <agent> <session> <actions>",
      summary: "Let a session take more actions.",
      role: "operator",
      async run({ args: { agent, session, actions }, connect, print }) {
        const client = await connect();
        const body = { type: "allowMore", data: { actions: Number(actions) } };
        print(await client.request("POST", path`/v1/agents/${agent}/sessions/${session}/events`, { body }), "Allowed.");
      },
    }),
  ],
};
