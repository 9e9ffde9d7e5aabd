/** Refuses an agent's config, or a feature, that would not do what it seems to say. */

import { type AgentEvent, type AgentRole, type LooseAgentConfig, rolesOf } from "./agent-config.ts";
import { checkOptions, checkSchema, checkSynchronous, DefinitionError, hint, optionsOf } from "./engine.ts";
import type { Feature } from "./feature.ts";

const ROLE_OPTIONS = optionsOf<AgentRole>({ sessions: true, chat: true, read: true, start: true });
const EVENT_OPTIONS = optionsOf<AgentEvent>({ from: true, data: true, description: true, model: true });

/** The hooks that run within a step, where an answer that comes later would be taken for a yes. */
const STEP_HOOKS = [
  ...["refuse", "accepts", "onStart", "onWake", "onQuiet", "onItems", "onRunStart", "onRunEnd"],
  ...["offers", "findTool", "gate", "review", "requesters", "recheck", "onDenied", "guards"],
  ...["beforeTurn", "afterTurn", "onTurnFailed"],
] as const satisfies readonly (keyof Feature)[];

const FEATURE_MEMBERS = [
  ...STEP_HOOKS,
  ...optionsOf<Omit<Feature, (typeof STEP_HOOKS)[number]>>({
    name: true,
    tools: true,
    items: true,
    events: true,
    effects: true,
    on: true,
    agents: true,
    extensions: true,
    approvers: true,
    queues: true,
    findsClientTools: true,
    built: true,
    precondition: true,
    beforeItemEffect: true,
    aroundTool: true,
    aroundTurn: true,
  }),
];

export function checkAgentConfig(config: LooseAgentConfig): void {
  const {
    model,
    instructions,
    maxTurns = 1,
    whileBusy = "fold",
    on = {},
    events = {},
    roles = {},
    views = {},
  } = config;
  const owner = `Agent "${config.name}"`;
  const refuse = (why: string): never => {
    throw new DefinitionError(`${owner} ${why}`);
  };
  if (typeof model?.generate !== "function") refuse('needs a `model`, such as openaiModel("...").');
  if (typeof instructions !== "string" && typeof instructions !== "function")
    refuse("needs `instructions`: text, or a function that returns text.");
  if (!Number.isInteger(maxTurns) || maxTurns < 1) refuse("needs a `maxTurns` that is a whole number from 1.");
  if (!["fold", "queue", "interrupt", "refuse"].includes(whileBusy))
    refuse('needs a `whileBusy` of "fold", "queue", "interrupt" or "refuse".');
  if (typeof instructions === "function") checkSynchronous(`${owner}: \`instructions\``, instructions);
  checkSynchronous(`${owner}: \`task\``, config.task);
  checkSynchronous(`${owner}: \`topics\``, config.topics);
  checkSchema(`${owner}: \`result\``, config.result);
  for (const [name, role] of Object.entries(roles)) checkOptions(`${owner}: role "${name}"`, role, ROLE_OPTIONS);
  for (const [name, { chat = false, read = false, start = false }] of Object.entries(roles))
    if ([chat, read, start].some((flag) => typeof flag !== "boolean"))
      refuse(`has a role "${name}" whose \`chat\`, \`read\` or \`start\` is neither true nor false.`);
  for (const [type, event] of Object.entries(events)) checkOptions(`${owner}: event "${type}"`, event, EVENT_OPTIONS);
  for (const [type, handler] of Object.entries(on)) {
    if (!Object.hasOwn(events, type))
      refuse(`has a handler for "${type}", which is not among its \`events\`. ${hint(type, Object.keys(events))}`);
    checkSynchronous(`${owner}: the handler of "${type}"`, handler);
  }
  const viewers = [...rolesOf(config).all, "operator", "auditor"];
  for (const [role, view] of Object.entries(views)) {
    if (!viewers.includes(role))
      refuse(`has a view for "${role}", which is not one of its roles. ${hint(role, viewers)}`);
    checkSynchronous(`${owner}: the view of "${role}"`, view);
  }
  for (const [version, migrate] of Object.entries(config.migrations ?? {}))
    checkSynchronous(`${owner}: migration ${version}`, migrate);
  for (const type of ["approve", "reject", "edit"])
    if (Object.hasOwn(events, type)) refuse(`cannot declare "${type}", which is an event of approvals.`);
  for (const feature of config.features ?? []) checkFeature(owner, feature);
}

/** An instance of a class may have members of its own, so only a plain object's are held to the list. */
export function checkFeature(owner: string, feature: Feature): void {
  if (typeof feature?.name !== "string" || feature.name === "")
    throw new DefinitionError(`${owner}: a feature needs a \`name\`.`);
  const named = `${owner}: feature "${feature.name}"`;
  if (Object.getPrototypeOf(feature) === Object.prototype) checkOptions(named, feature, FEATURE_MEMBERS);
  for (const hook of STEP_HOOKS) checkSynchronous(`${named}: \`${hook}\``, feature[hook]);
}
