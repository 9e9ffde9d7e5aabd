// Three levels: a boss, two leads, and two workers under each. All that is done goes into a file that outlives the nodes.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

const { WORK_LOG } = process.env;
const taskOf = ({ messages }) => messages[0].text.replace(/<[^>]*>/g, "");
const resultsOf = ({ messages }) => messages.filter(({ role }) => role === "tool").map(({ text }) => text);

const dig = tool({
  description: "Dig.",
  input: z.object({ plot: z.string() }),
  run: ({ plot }) => appendFileSync(WORK_LOG, `dug ${plot}\n`),
});

const worker = defineAgent({
  name: "worker",
  instructions: "Dig.",
  tools: { dig },
  model: scriptedModel(async (request) => {
    const plot = taskOf(request);
    if (resultsOf(request).length === 0) return { calls: [{ name: "dig", input: { plot } }] };
    appendFileSync(WORK_LOG, `reporting ${plot}\n`);
    while (plot === "xbb" && !existsSync(`${WORK_LOG}.go`)) await delay(20);
    return plot;
  }),
});

function splitter(name, child) {
  const script = (request) => {
    const calls = ["a", "b"].map((part) => ({ name: child.name, input: { task: taskOf(request) + part } }));
    return resultsOf(request).length === 0 ? { calls } : resultsOf(request).join("+");
  };
  return defineAgent({ name, instructions: "Split.", subagents: [child], model: scriptedModel(script) });
}

export default defineApp({ agents: [splitter("boss", splitter("lead", worker))] });
