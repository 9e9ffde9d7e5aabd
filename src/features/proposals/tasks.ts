/** Sorts runs that followed no skill into tasks, each named after the action that its runs most often take. */
import { tokensOf } from "../workflows/text-pattern.ts";
import { actionsOf, distinct, groupsOf, type Toolbox, type Trace } from "./trace.ts";

/** How many runs without a word show that there is another task, which that word tells apart from this one. */
const OTHER_TASK_RUNS = 3;
const MAX_CUES = 3;

export interface Task {
  /** The action that it is named after. */
  readonly name: string;
  /** The tools that all runs with that action called. */
  readonly tools: readonly string[];
  /** Words that each of its requests had, and that requests for other work with the same tools did not. */
  readonly cues: readonly string[];
}

const wordsOf = ({ request }: Trace): string[] => tokensOf(request).filter((token) => /^\p{L}{3,}$/u.test(token));
const calls = (trace: Trace, tool: string): boolean => trace.calls.some((call) => call.tool === tool);

/** A run that stopped early belongs too. Where in doubt it belongs, since it can then speak against the workflow. */
export function belongsTo(trace: Trace, { tools, cues }: Task): boolean {
  return tools.some((tool) => calls(trace, tool)) && cues.every((cue) => wordsOf(trace).includes(cue));
}

export function tasksIn(traces: readonly Trace[], toolbox: Toolbox): Task[] {
  const actions = traces.flatMap((trace) => distinct(actionsOf(trace, toolbox).map(({ tool }) => tool)));
  const [name] = groupsOf(actions.filter(toolbox), String)[0] ?? [];
  if (name === undefined) return [];
  const own = traces.filter((trace) => calls(trace, name));
  const [first] = own as [Trace];
  const tools = distinct(first.calls.map(({ tool }) => tool)).filter((tool) =>
    own.every((trace) => calls(trace, tool)),
  );
  const shared = distinct(wordsOf(first)).filter((word) => own.every((trace) => wordsOf(trace).includes(word)));
  const cues: string[] = [];
  while (cues.length < MAX_CUES) {
    const members = traces.filter((trace) => belongsTo(trace, { name, tools, cues }));
    const lacking = (word: string): number => members.filter((trace) => !wordsOf(trace).includes(word)).length;
    const [cue] = shared.sort((a, b) => lacking(b) - lacking(a));
    if (cue === undefined || lacking(cue) < OTHER_TASK_RUNS) break;
    cues.push(cue);
  }
  const task = { name, tools, cues };
  return [
    task,
    ...tasksIn(
      traces.filter((trace) => !belongsTo(trace, task)),
      toolbox,
    ),
  ];
}
