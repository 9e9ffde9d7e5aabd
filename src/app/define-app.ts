import { checkFeature } from "../agent/agent-checks.ts";
import type { Agent, LooseAgentConfig } from "../agent/agent-config.ts";
import { isAgent } from "../agent/agent-config.ts";
import type { App, SessionDefinition } from "../agent/engine.ts";
import { checkOptions, DefinitionError } from "../agent/engine.ts";
import { isWorkflow } from "../features/workflows/workflow-config.ts";
import { checkExtension } from "../http/extension.ts";
import { inSetUpOrder } from "../runtime/app.ts";
import { triggersOf } from "../triggers/trigger.ts";
import type { AppConfig } from "./app-config.ts";
import { APP_OPTIONS } from "./app-config.ts";
import { assembleAgent, isCompleteIn } from "./define-agent.ts";
import { assembleWorkflow } from "./define-workflow.ts";
import { builtInExtensions } from "./extensions.ts";

/**
 * Declares what `troupe dev` and `troupe serve` run. Make it the default export of the app's module.
 *
 * @example
 * export default defineApp({ agents: [desk] });
 */
export function defineApp<A extends SessionDefinition>(config: AppConfig<A>): App<A> & { readonly config: AppConfig } {
  checkOptions("The app", config, APP_OPTIONS);
  if (!Array.isArray(config.agents))
    throw new DefinitionError("An app needs `agents`, a list of what defineAgent or defineSession return.");
  const loose = config as AppConfig;
  const given = new Map<string, SessionDefinition>();
  const agents: SessionDefinition[] = [];
  for (const extension of inSetUpOrder(config.extensions ?? [])) checkExtension(extension);
  for (const feature of config.features ?? []) checkFeature("The app", feature);
  const extensions = inSetUpOrder([...builtInExtensions(loose), ...(config.extensions ?? [])]);
  const waiting = [...config.agents, ...extensions.flatMap((extension) => extension.agents ?? [])];
  const listed = new Set(waiting);
  for (const definition of waiting) {
    if (!definition?.kinds)
      throw new DefinitionError("Each of an app's `agents` must come from defineAgent or defineSession.");
    const known = given.get(definition.name);
    if (known && !isSame(known, definition))
      throw new DefinitionError(`The app has two agents named "${definition.name}".`);
    if (known) continue;
    given.set(definition.name, definition);
    const agent = assemble(definition, loose);
    agents.push(listed.has(definition) ? (agent ?? definition) : asChildOnly(agent ?? definition));
    waiting.push(...(agent?.needs.agents ?? []));
    extensions.push(...(agent?.needs.extensions ?? []));
  }
  const natsRoles = config.natsRoles ?? [];
  const stranger = natsRoles.find((role) => !agents.some(({ roles }) => roles.has(role)));
  if (stranger !== undefined)
    throw new DefinitionError(`\`natsRoles\` has "${stranger}", which is not a role of any agent.`);
  return { agents: agents as A[], natsRoles, extensions: inSetUpOrder(extensions), blobs: config.blobs, config: loose };
}

function assemble(
  definition: SessionDefinition,
  app: AppConfig,
): (Pick<Agent, "needs"> & SessionDefinition) | undefined {
  if (isAgent(definition)) {
    checkCredentials(definition.config, app);
    return isCompleteIn(definition, app) ? definition : assembleAgent(definition.config, app);
  }
  return isWorkflow(definition) ? assembleWorkflow(definition.config, app) : undefined;
}

/** A sub-agent or workflow that the app does not list may be behind its parent's approval, so only a parent starts it. */
function asChildOnly(definition: SessionDefinition): SessionDefinition {
  if (Object.keys(triggersOf(definition)).length > 0)
    throw new DefinitionError(`"${definition.name}" has \`triggers\`, so list it in the app's \`agents\`.`);
  return { ...definition, childOnly: true };
}

function isSame(a: SessionDefinition, b: SessionDefinition): boolean {
  return a === b || ("config" in a && "config" in b && a.config === b.config);
}

function checkCredentials({ name, tools = {} }: LooseAgentConfig, { credentials = {} }: AppConfig): void {
  for (const [toolName, tool] of Object.entries(tools)) {
    const missing = Object.keys(tool.credentials ?? {}).find((wanted) => !Object.hasOwn(credentials, wanted));
    if (missing === undefined) continue;
    throw new DefinitionError(
      `Agent "${name}", tool "${toolName}" needs "${missing}", which is not among the app's \`credentials\`.`,
    );
  }
}
