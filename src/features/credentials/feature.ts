import { EffectError, type Extension, isNewItem, sealResult } from "../../agent/engine.ts";
import { type Feature, type ToolInvocation, withContext } from "../../agent/feature.ts";
import { type Credentials, type Outside, type Tool, type ToolContext, ToolError } from "../../agent/tool.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { type Broker, brokerService, type CredentialGrant, type Environment } from "./broker.ts";
import type { Redactor } from "./redactor.ts";

export type { Credentials };

/** What a call records of its authority. */
export interface Authority {
  readonly environment: Environment;
  readonly credentials: readonly CredentialGrant[];
}

export const CREDENTIALS = "credentials";
const NONE = credentialsOf(new Map());
/** How much of a cut-off output's last word is dropped, in case it is the start of a secret. */
const MAX_CUT_SECRET = 4_096;

export function credentialsFeature(broker: Broker): Feature {
  const authorityOf = ({ credentials }: Tool): Authority | undefined =>
    credentials && {
      environment: broker.environment,
      credentials: Object.entries(credentials).map(([name, scope]) => broker.grant(name, scope)),
    };

  async function withSecrets(call: ToolInvocation, next: (call: ToolInvocation) => Promise<unknown>): Promise<unknown> {
    const issued = await issueAll(broker, call);
    const redactor = broker.redactor([...issued.values()]);
    const context = { ...guardedContext(call.context, redactor), credentials: credentialsOf(issued) };
    if (issued.size > 0) call.notes[CREDENTIALS] = authorityOf(call.tool);
    const result = await redacted(redactor, () => next({ ...call, context, tool: guardedTool(call.tool, redactor) }));
    Object.assign(call.notes, redactor.value(call.notes));
    return result;
  }

  return {
    name: CREDENTIALS,
    // Stored with the proposal, so that it is on record for a call that never reports back.
    gate: (_, { tool }) => tool.credentials && { carry: authorityOf(tool) },
    aroundTool: (call, next) =>
      call.tool.credentials || broker.hasFixedSecrets
        ? withSecrets(call, next)
        : next(withContext(call, { credentials: NONE })),
  };
}

/** The app's fixed secrets are kept out of every other effect's result and error too. */
export function credentialsExtension(broker: Broker): Extension {
  return {
    name: "troupe.credentials",
    setUp: (_, provide) => provide(brokerService, broker),
    aroundEffect: broker.hasFixedSecrets
      ? ({ effect }, next) => (effect.kind === "toolCall" ? next() : redacted(broker.redactor(), next))
      : undefined,
  };
}

async function issueAll(broker: Broker, { tool, name: capability, as: caller, context }: ToolInvocation) {
  const issued = new Map<string, string>();
  try {
    for (const [name, scope] of Object.entries(tool.credentials ?? {}))
      issued.set(name, await broker.issue(name, { scope, caller, capability }, context));
    return issued;
  } catch (error) {
    // A plain failure says that nothing happened, which is not known of an earlier attempt.
    const mayHaveActed = tool.run && tool.effect === "idempotent" && context.attempt > 1;
    throw mayHaveActed && error instanceof EffectError ? new ToolError(error.message, { retry: {} }) : error;
  }
}

function credentialsOf(issued: ReadonlyMap<string, string>): Credentials {
  return {
    get(name) {
      const secret = issued.get(name);
      if (secret === undefined) throw new Error(`The tool did not declare the credential "${name}".`);
      return secret;
    },
  };
}

async function redacted(redactor: Redactor, work: () => unknown): Promise<unknown> {
  try {
    const result = await work();
    // What `reconcile` found may hold a new item, which must stay the object that it is.
    const { outcome, output } = (result ?? {}) as { outcome?: unknown; output?: unknown };
    if (outcome !== "succeeded" || output === undefined) return redactor.value(result);
    return { ...redactor.value({ ...(result as object), output: undefined }), output: redactor.value(output) };
  } catch (error) {
    throw redactor.error(error);
  }
}

/** Other features may store or cut what a tool returns, so it is redacted before any of them sees it. */
function guardedTool(tool: Tool, redactor: Redactor): Tool {
  const own = tool as Outside<unknown, unknown>;
  const guard = (phase: "run" | "precondition" | "reconcile"): unknown =>
    own[phase] &&
    ((input: unknown, context: ToolContext) =>
      redacted(redactor, async () => {
        const value = await own[phase]?.(input, context);
        // A result with a cycle would make the redactor throw, and a finished action look unknown.
        return phase === "run" && !isNewItem(value) ? sealResult(value) : value;
      }));
  return { ...tool, run: guard("run"), precondition: guard("precondition"), reconcile: guard("reconcile") } as Tool;
}

function guardedContext(context: ToolContext, redactor: Redactor): ToolContext {
  return {
    ...context,
    stream: redactor.stream((text) => context.stream(text)),
    emit: (type, data) => context.emit(redactor.text(type), redactor.value(data)),
    artifacts: {
      get: context.artifacts.get,
      put: (content, options) => context.artifacts.put(redactor.value(content), redactor.value(options)),
    },
    sandbox: (name) => guardedSandbox(context.sandbox(name), redactor),
  };
}

function guardedSandbox(sandbox: Sandbox, redactor: Redactor): Sandbox {
  return {
    readFile: (path) => sandbox.readFile(path),
    writeFile: (path, content) => sandbox.writeFile(path, content),
    async exec(command) {
      const result = await sandbox.exec(command);
      if (!result.exceeded) return result;
      const [stdout = "", stderr = ""] = [result.stdout, result.stderr].map((text) =>
        withoutLastWord(redactor.text(text)),
      );
      return { ...result, stdout, stderr };
    },
  };
}

function withoutLastWord(text: string): string {
  const tail = text.slice(-MAX_CUT_SECRET).split(/\s/).at(-1) ?? "";
  return text.slice(0, text.length - tail.length);
}
