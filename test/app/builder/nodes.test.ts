import { expect, test, vi } from "vitest";
import { DefinitionEditor } from "../../../src/app/builder/definition-editor.ts";
import { inspect } from "../../../src/server/inspector/feed.ts";
import { callerOf, sessionOn, sharedServers } from "../../support/cluster-nodes.ts";
import { stage } from "../../support/stage.ts";
import { shop } from "./shop.ts";

const cluster = sharedServers();
const document = (instructions) => ({ document: { name: "helpdesk", model: "fast", instructions } });
const ADDRESS = { tenant: "default", agent: "helpdesk", session: "" };

test("a version is live on every node with no restart, even on one that missed the news", async () => {
  const { join } = cluster(shop().app);
  const nodes = [await join(), await join()];
  await expect
    .poll(() => nodes.every((node) => node.ports.ownership.settled && sessionOn(node, "helpdesk")))
    .toBe(true);
  const versions = () =>
    Promise.all(
      nodes.map(({ runtime }) =>
        runtime.definitionOf(ADDRESS).then(
          ({ root }) => root.version,
          () => 0,
        ),
      ),
    );
  const desk = new DefinitionEditor(nodes[0].runtime, callerOf("builder"));
  const ref = (node) => ({ agent: "helpdesk", session: sessionOn(node, "helpdesk") });
  const say = async (to) =>
    (await nodes[0].runtime.ask(callerOf("customer"), ref(to), { type: "message", data: { text: "Hi" } })).items.at(-1)
      .view.text;

  expect(await versions()).toEqual([0, 0]);
  await desk.publish("helpdesk", document("First."));
  await expect.poll(versions).toEqual([1, 1]);
  expect(await say(nodes[0])).toContain("First.");

  const lost = nodes.map(({ ports: { bus } }) => {
    const publish = bus.publish.bind(bus);
    return vi
      .spyOn(bus, "publish")
      .mockImplementation((topic, message) => topic === "_definitions" || publish(topic, message));
  });
  await desk.publish("helpdesk", document("Second."));
  await expect.poll(versions).toEqual([2, 2]);
  for (const spy of lost) spy.mockRestore();

  const events = [];
  const stop = await inspect(nodes[1].runtime, callerOf("operator"), ref(nodes[0]), false, {
    send: (event) => events.push(event),
    end() {},
  });
  expect([await say(nodes[0]), await say(nodes[1])]).toEqual([
    expect.stringContaining("First."),
    expect.stringContaining("Second."),
  ]);
  await expect
    .poll(() => events.filter(({ type, event }) => type === "@xstate.event" && event.type === "message"))
    .toHaveLength(2);
  stop();
});

test("a definition is one object while it stands, and an unknown name costs one read at most", async () => {
  const { runtime } = await stage(shop().app);
  await new DefinitionEditor(runtime, callerOf("builder")).publish("helpdesk", document("First."));
  const [one, other] = await Promise.all([
    runtime.definitionOf(ADDRESS),
    runtime.definitionOf({ ...ADDRESS, session: "s" }),
  ]);
  expect(one).toBe(other);
  const load = vi.spyOn(runtime.ports.store, "load");
  for (const agent of ["nobody", "nobody", "_draft-nobody", "no such thing", "_other"])
    await expect(runtime.definitionOf({ ...ADDRESS, agent, session: "s" })).rejects.toMatchObject({ status: 404 });
  expect(load).toHaveBeenCalledTimes(1);
});

test("the limit of 200 definitions holds when two nodes take the last places at once", async () => {
  const { join } = cluster(shop().app);
  const desks = [await join(), await join()].map(({ runtime }) => new DefinitionEditor(runtime, callerOf("builder")));
  const save = (n) =>
    desks[n % 2].saveDraft(`a${n}`, { document: { name: `a${n}`, model: "fast", instructions: "Help." } });
  const results = await Promise.allSettled(Array.from({ length: 220 }, (_, n) => save(n)));
  expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(20).fill("too_large"));
  expect(await desks[0].list()).toHaveLength(200);
});
