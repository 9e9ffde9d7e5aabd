import { type LooseAgentConfig, rolesOf } from "../../agent/agent-config.ts";
import { DefinitionError } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import type { Questions } from "../../agent/questions/question.ts";
import { memory } from "../../agent/run.ts";
import { eventName } from "../../agent/tool.ts";
import { approversOf } from "../../agent/tools/approval-rule.ts";
import { isWithheld } from "../capabilities/withheld.ts";
import { checkServer, type McpServerConfig } from "./config.ts";
import { elicitationHooks, withQuestions } from "./elicitation.ts";
import { callKey, misfitOf } from "./input-check.ts";
import { prefixOf } from "./names.ts";
import { Source } from "./source.ts";
import { connectingAhead } from "./status.ts";

/** Providers take 128 tools; a few places are left for those that other features add. */
const MAX_TOOLS = 120;

interface Note {
  /** The tools called in this turn whose read-only hint is trusted. */
  readonly read?: readonly string[];
  readonly unavailable?: readonly string[];
  readonly problems?: readonly string[];
  /** The calls of this turn that need approval and break their schema: each one's key, and why. */
  readonly misfits?: readonly (readonly [string, string])[];
}

const misfitCalls = memory<Note["misfits"]>("mcpMisfits", undefined);
const trustedReads = memory<readonly string[] | undefined>("mcp", undefined);

export function mcpFeature(
  agent: LooseAgentConfig,
  servers: Readonly<Record<string, McpServerConfig>>,
  questions: Questions,
): Feature {
  const sources = Object.entries(servers).map(([name, config]) => {
    const owner = `Agent "${agent.name}", MCP server "${name}",`;
    checkServer(owner, name, config);
    const confirmed = Object.keys(config.tools).find((tool) => config.tools[tool]?.confirmedBy);
    if (confirmed !== undefined)
      throw new DefinitionError(
        `${owner} gives "${confirmed}" \`confirmedBy\`, which an agent takes only on its own tools.`,
      );
    const source = new Source(name, config, "model", withQuestions);
    checkRest(owner, agent, source);
    return source;
  });
  const listed = Object.assign({}, ...sources.map((source) => source.listed));
  const rests = sources.flatMap(({ config }) => config.tools["*"] ?? []);
  const findTool = (name: string) => sources.find((source) => name.startsWith(prefixOf(source.name)))?.find(name);
  return {
    name: "mcp",
    ...elicitationHooks(questions),
    tools: listed,
    approvers: rests.flatMap(({ approval }) => (approval ? approversOf(approval) : [])),
    queues: rests.flatMap(({ queue }) => queue ?? []),
    extensions: [connectingAhead(agent.name, sources)],
    findTool,
    async aroundTurn(turn, next) {
      const wanted = sources.filter(({ name }) => !isWithheld(turn, `mcp:${name}`));
      const lists = await Promise.all(wanted.map((source) => source.offersFor(turn)));
      const shown = new Set(turn.tools.map(({ name }) => name));
      const others = turn.tools.filter(({ name }) => !Object.hasOwn(listed, name));
      const available = lists
        .flatMap((list) => ("tools" in list ? [...list.tools.values()] : []))
        .filter(({ tool: { name } }) => (Object.hasOwn(listed, name) ? shown.has(name) : !isWithheld(turn, name)));
      const offers = available.slice(0, Math.max(0, MAX_TOOLS - others.length));
      const reports = lists.map((list, at) => ({ server: (wanted[at] as Source).name, ...list }));
      const unavailable = reports.flatMap((report) => ("cause" in report ? report.server : []));
      const problems = reports.flatMap(({ server, ...list }) =>
        "cause" in list ? `${server}: ${list.cause}.` : list.problems.map((problem) => `${server}: ${problem}`),
      );
      const instructions = [
        turn.instructions,
        unavailable.length > 0 && `The tools of these servers are unavailable just now: ${unavailable.join(", ")}.`,
        problems.length > 0 && `If somebody asks why a tool is missing:\n${problems.join("\n")}`,
        offers.length < available.length && `${available.length - offers.length} more tools did not fit this request.`,
      ];
      const reply = await next({
        ...turn,
        tools: [...others, ...offers.map(({ tool }) => tool)],
        instructions: instructions.filter(Boolean).join("\n\n"),
      });
      const read = offers
        .filter(({ tool, trustedRead }) => trustedRead && reply.toolCalls?.some(({ name }) => name === tool.name))
        .map(({ tool }) => tool.name);
      const misfits = (reply.toolCalls ?? []).flatMap((call) => {
        const offer = offers.find(({ tool }) => tool.name === call.name);
        const misfit = offer && (listed[call.name] ?? findTool(call.name))?.approval && misfitOf(call, offer);
        return misfit ? [misfit] : [];
      });
      if (read.length + problems.length + misfits.length > 0)
        turn.notes.mcp = { read, unavailable, problems, misfits } satisfies Note;
      return reply;
    },
    afterTurn(step, _, note) {
      const { read, misfits } = (note ?? {}) as Note;
      if (misfits?.length || misfitCalls.get(step)) misfitCalls.set(step, misfits?.length ? misfits : undefined);
      if (read?.length || trustedReads.get(step)) trustedReads.set(step, read?.length ? read : undefined);
    },
    gate(step, { name, input }) {
      const deny = misfitCalls.get(step)?.find(([key]) => key === callKey(name, input))?.[1];
      if (deny !== undefined) return { deny };
      return trustedReads.get(step)?.includes(name) ? { effect: "read" } : undefined;
    },
  };
}

/** The tools that are named get these checks with the agent's own. */
function checkRest(owner: string, agent: LooseAgentConfig, source: Source): void {
  const rest = source.find(prefixOf(source.name));
  const roles = [...rolesOf(agent).all, "operator", "auditor"];
  const role = [...(rest?.approval ? approversOf(rest.approval) : []), ...(rest?.visibleTo ?? [])].find(
    (named) => !roles.includes(named),
  );
  if (role !== undefined) throw new DefinitionError(`${owner} names "${role}", which is not one of the agent's roles.`);
  const event = rest?.approval?.invalidatedBy?.map(eventName).find((type) => !Object.hasOwn(agent.events ?? {}, type));
  if (event !== undefined)
    throw new DefinitionError(`${owner} is invalidated by "${event}", which is not among the agent's \`events\`.`);
}
