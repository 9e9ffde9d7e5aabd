import { createHash } from "node:crypto";
import { z } from "zod";
import { type LooseAgentConfig, rolesOf } from "../../agent/agent-config.ts";
import { isRevoked } from "../../agent/authority.ts";
import { type Caller, type EffectContext, type Step, toMs } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { loop } from "../../agent/loop/state.ts";
import { type Tool, ToolError, tool } from "../../agent/tool.ts";
import { brokerService } from "../credentials/broker.ts";
import type { Connection } from "./client.ts";
import { checkRemoteAgent, type RemoteAgentConfig, type RemoteAgents, type RemoteInput } from "./config.ts";
import { remoteDoubt } from "./remote-doubt.ts";
import { defineRemoteTask, type RemoteIds, type RemoteStatus, type RemoteTaskData } from "./remote-task.ts";

const NAME = "remoteAgents";
const CANCEL_ATTEMPTS = 3;

const input = z.object({
  message: z.string().min(1).describe("What to do, with all that is needed for it. It sees nothing else."),
  task: z.string().optional().describe("Only to reply to a question that it asked: the task that you were told."),
});

/** What the gate adds to a call's input. */
interface Carried extends Pick<RemoteTaskData, "outsider"> {
  readonly ids?: RemoteIds;
}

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
  const controllers = rolesOf(agent).starters;
  const remoteTask = defineRemoteTask({
    controllers,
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
      async run({ message, ids, outsider }: RemoteInput & Carried, context) {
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
          outsider,
          digest: digestOf(message),
          background,
          waitMs: toMs(expiresAfter, "`expiresAfter`"),
        });
      },
    });
  }

  /** A task's requests carry the token of whoever asked, so it ends in a fork and when that person is removed. */
  function endUnauthorised(step: Step): void {
    for (const task of step.open(remoteTask)) {
      if (task.state !== "running") continue;
      if (isInherited(step, task)) step.tell(remoteTask, task.id, { type: "forked" });
      else if (!step.parent && isRevoked(step, task.data, controllers))
        step.tell(remoteTask, task.id, { type: "cancel" });
    }
  }

  return {
    name: NAME,
    items: [remoteTask, remoteDoubt],
    onWake: endUnauthorised,
    onQuiet: endUnauthorised,
    onItems(step, changes) {
      for (const { item, before } of changes) {
        if (item.kind !== remoteTask.kind || item.state !== "lost" || !before?.open || isInherited(step, item))
          continue;
        const { agent, taskId, digest } = item.data as RemoteTaskData;
        step.add(remoteDoubt.create({ agent, task: item.id, taskId, digest }));
      }
    },
    tools: Object.fromEntries(Object.entries(remotes).map(([name, config]) => [name, toolOf(name, config)])),
    // The model names an item of this session, never the remote's own id, which could be another person's task.
    gate(step, { name, input: given, as }) {
      if (!Object.hasOwn(remotes, name)) return undefined;
      const { task, message } = given as RemoteInput;
      if (step.open(remoteDoubt).some(({ data }) => data.agent === name && data.digest === digestOf(message)))
        return { deny: `${name} may already have acted on this message. An operator must find out first.` };
      const carry: Carried = step.members.includes(as.sub) ? {} : { outsider: true };
      if (!task) return { carry };
      const asked = /^i\d+$/.test(task) ? step.item(remoteTask, task) : undefined;
      if (
        asked?.state === "asking" &&
        asked.data.agent === name &&
        asked.data.as.sub === as.sub &&
        !isInherited(step, asked)
      )
        return { carry: { ...carry, ids: idsOf(asked.data) } };
      return { deny: `${name} has asked you nothing in such a task. Leave out \`task\` to begin a new one.` };
    },
    aroundTool(call, next) {
      const carried = call.carried[NAME] as Carried | undefined;
      return next(carried ? { ...call, input: { ...(call.input as RemoteInput), ...carried } } : call);
    },
  };
}

/** Whether a fork has this item from its source. */
function isInherited(step: Step, { seq }: { readonly seq: number }): boolean {
  return seq <= (loop.get(step).forkedAt ?? 0);
}

function digestOf(message: string): string {
  return createHash("sha256").update(message).digest("base64url");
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
