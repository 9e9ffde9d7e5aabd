import { z } from "zod";
import { type LooseAgentConfig, rolesOf } from "../../agent/agent-config.ts";
import type { Feature } from "../../agent/feature.ts";
import { type Tool, ToolError, tool } from "../../agent/tool.ts";
import { type Caller, type EffectContext, toMs } from "../../engine.ts";
import { brokerService } from "../credentials/broker.ts";
import type { Connection } from "./client.ts";
import { checkRemoteAgent, type RemoteAgentConfig, type RemoteAgents, type RemoteInput } from "./config.ts";
import { defineRemoteTask, type RemoteIds, type RemoteStatus, type RemoteTaskData } from "./remote-task.ts";

const NAME = "remoteAgents";
const CANCEL_ATTEMPTS = 3;

const input = z.object({
  message: z.string().min(1).describe("What to do, with all that is needed for it. It sees nothing else."),
  task: z.string().optional().describe("Only to reply to a question that it asked: the task that you were told."),
});

/** Offers each remote agent as a tool. Every message to one is a call, and so passes the gate. */
export function remoteAgentsFeature(agent: LooseAgentConfig, remotes: RemoteAgents): Feature {
  for (const [name, config] of Object.entries(remotes)) checkRemoteAgent(`The remote agent "${name}"`, config);

  /** Runs one request with the caller's token, and keeps that token out of what is stored. */
  async function request(
    name: string,
    caller: Caller,
    context: EffectContext,
    send: (client: typeof import("./client.ts"), connection: Connection) => Promise<RemoteStatus>,
  ): Promise<RemoteStatus> {
    const config = remotes[name];
    if (!config) throw new ToolError(`The app no longer has the remote agent "${name}".`);
    const token = await tokenFor(name, config, caller, context);
    const redactor = context.runtime.require(brokerService).redactor(token ? [token] : []);
    try {
      return redactor.value(await send(await import("./client.ts"), { config, token, signal: context.signal }));
    } catch (error) {
      throw redactor.error(error);
    }
  }

  const about = (method: "getTask" | "cancelTask") => (task: RemoteTaskData, context: EffectContext) =>
    request(task.agent, task.as, context, (client, to) => client[method](to, idsOf(task)));
  const remoteTask = defineRemoteTask({
    controllers: rolesOf(agent).starters,
    poll: { effect: "read", attempts: 1, timeout: "30s", run: about("getTask") },
    cancel: {
      effect: "idempotent",
      timeout: "1m",
      // The conversation waits for this, so a remote agent that stays silent is given up on, and the item ends as `lost`.
      run: (task, context) =>
        about("cancelTask")(task, context).catch((error: unknown) => {
          if (context.attempt < CANCEL_ATTEMPTS) throw error;
          return { ...idsOf(task), remoteState: task.remoteState, text: task.text };
        }),
    },
  });

  function toolOf(name: string, config: RemoteAgentConfig): Tool {
    const { description, approval, visibleTo, effect, limit, queue, background = false, expiresAfter = "30d" } = config;
    return tool({
      ...{ description, input, approval, visibleTo, effect, limit, queue },
      async run({ message, ids }: RemoteInput & { readonly ids?: RemoteIds }, context) {
        const { caller: as, idempotencyKey } = context;
        const status = await request(name, as, context, (client, to) =>
          client.sendMessage(to, idempotencyKey, message, ids),
        ).catch((error: unknown) => {
          // A refusal says nothing of an earlier attempt, which may have arrived.
          const isInDoubt = error instanceof ToolError && effect === "idempotent" && context.attempt > 1;
          throw isInDoubt ? new Error(error.message) : error;
        });
        return remoteTask.create({
          ...status,
          agent: name,
          as,
          background,
          waitMs: toMs(expiresAfter, "`expiresAfter`"),
        });
      },
    });
  }

  return {
    name: NAME,
    items: [remoteTask],
    tools: Object.fromEntries(Object.entries(remotes).map(([name, config]) => [name, toolOf(name, config)])),
    // The model names an item of this session, never the remote's own id, which could be another person's task.
    gate(step, { name, input: given, as }) {
      const { task } = (Object.hasOwn(remotes, name) ? given : {}) as RemoteInput;
      if (!task) return undefined;
      const asked = /^i\d+$/.test(task) ? step.item(remoteTask, task) : undefined;
      if (asked?.state === "asking" && asked.data.agent === name && asked.data.as.sub === as.sub)
        return { carry: idsOf(asked.data) };
      return { deny: `${name} has asked you nothing in such a task. Leave out \`task\` to begin a new one.` };
    },
    aroundTool(call, next) {
      const ids = call.carried[NAME];
      return next(ids ? { ...call, input: { ...(call.input as RemoteInput), ids } } : call);
    },
  };
}

function idsOf({ taskId, contextId }: RemoteIds): RemoteIds {
  return { taskId, contextId };
}

async function tokenFor(
  capability: string,
  { auth }: RemoteAgentConfig,
  caller: Caller,
  context: EffectContext,
): Promise<string | undefined> {
  if (typeof auth === "object") {
    const { credential, scope = "a2a" } = auth;
    return context.runtime.require(brokerService).issue(credential, { scope, caller, capability }, context);
  }
  try {
    return typeof auth === "function" ? await auth(caller) : auth;
  } catch (cause) {
    throw new ToolError("There is no token for it now.", { cause, retry: {} });
  }
}
