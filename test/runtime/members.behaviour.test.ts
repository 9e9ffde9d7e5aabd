import { defineApp } from "troupe-runtime";
import { defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

const roles = {
  user: { sessions: "own", start: true },
  manager: { sessions: "all", start: true },
};

/** A session that can make a child of the agent `helper`. */
function family(name, options = {}) {
  return defineSession({
    name,
    roles: name === "helper" ? { user: roles.user, manager: roles.user } : roles,
    events: {
      delegate: { from: ["user", "manager"], data: z.string() },
      adopt: { from: [], data: z.custom() },
      ask: { from: ["user"], data: z.custom() },
    },
    on: {
      delegate(step, { data: session }) {
        const as = { ...step.caller, system: true, relayed: true };
        step.send(
          { agent: "helper", session },
          { type: "adopt", data: step.parentage(step.caller) },
          { as, awaited: true },
        );
      },
      adopt: (step, { data }) => step.setParent(data),
      ask: (step, { data }) => step.reply({ members: step.members, roles: step.rolesOf(data), parent: step.parent }),
    },
    index: () => [{ list: "inbox", audience: ["user"] }],
    ...options,
  });
}

async function staged() {
  const made = await stage(defineApp({ agents: [family("desk"), family("helper", { childOnly: true })] }));
  const user = (sub, session) => made.as("user", { sub, ...(session && { agent: "helper", session }) });
  const change = (seat, type, sub) => seat.send({ type, data: { sub } });
  await user("owner").start();
  await change(user("owner"), "addMember", "guest");
  return { stage: made, user, change };
}

const refusal = (code) => expect.objectContaining({ code });

test("a guest cannot remove the starter, but a manager can, and an operator can let them back in", async () => {
  const { stage, user, change } = await staged();
  await expect(change(user("guest"), "removeMember", "owner")).rejects.toEqual(refusal("forbidden"));
  await change(stage.as("manager"), "removeMember", "owner");
  await expect(user("owner").view()).rejects.toEqual(refusal("not_found"));
  expect((await stage.as("operator").view()).can).toEqual(["addMember", "removeMember"]);
  await change(stage.as("operator"), "addMember", "owner");
  await change(user("owner"), "removeMember", "guest");
  await expect(user("guest").view()).rejects.toEqual(refusal("not_found"));
});

test("the members of a child and a grandchild are those of the root at each access", async () => {
  const { stage, user, change } = await staged();
  await user("guest").ask({ type: "delegate", data: "child" });
  await user("guest", "child").ask({ type: "delegate", data: "grandchild" });
  const reach = async (sub) => {
    const { caller } = user(sub);
    return {
      view: await user(sub, "grandchild")
        .view()
        .then(Boolean, () => false),
      send: await user(sub, "child")
        .send({ type: "ask", data: caller })
        .then(Boolean, () => false),
      inbox: (await stage.runtime.list(caller, "inbox")).entries.length,
      sessions: (await stage.runtime.sessions(caller, "helper")).sessions.length,
    };
  };
  const [all, none] = [
    { view: true, send: true, inbox: 3, sessions: 2 },
    { view: false, send: false, inbox: 0, sessions: 0 },
  ];
  expect([await reach("guest"), await reach("late")]).toEqual([all, none]);

  let ended = "";
  const watcher = { frame() {}, end: (problem) => (ended = problem.code) };
  await stage.runtime.watch(user("guest").caller, { agent: "helper", session: "grandchild" }, watcher);
  await change(user("owner"), "removeMember", "guest");
  await change(user("owner"), "addMember", "late");
  expect([await reach("guest"), await reach("late")]).toEqual([none, all]);
  await expect.poll(() => ended).toBe("not_found");

  const { reply } = await user("owner", "grandchild").send({ type: "ask", data: user("guest").caller });
  expect(reply).toEqual({ members: ["owner", "late"], roles: [], parent: { agent: "helper", session: "child" } });
  expect((await user("owner", "child").view()).can).not.toContain("addMember");
  await expect(change(user("owner", "child"), "addMember", "guest")).rejects.toEqual(refusal("not_possible"));
});

test("someone who reaches the root by their role keeps the child that they asked for", async () => {
  const { stage } = await staged();
  await stage.as("manager", { sub: "mia" }).ask({ type: "delegate", data: "child" });
  const view = (sub) => stage.as("manager", { sub, agent: "helper", session: "child" }).view();
  expect((await view("mia")).roles).toEqual(["manager"]);
  await expect(view("max")).rejects.toEqual(refusal("not_found"));
});

test("whoever takes the name of an erased root does not get its children", async () => {
  const { stage, user } = await staged();
  await user("owner").ask({ type: "delegate", data: "child" });
  await stage.runtime.admin.erase({ tenant: "default", agent: "desk", session: "test" });
  await user("stranger").start();
  await expect(user("stranger", "child").view()).rejects.toEqual(refusal("not_found"));
});

test("only a parent can start a definition that is childOnly", async () => {
  const { stage, user } = await staged();
  await expect(user("owner", "mine").start()).rejects.toEqual(refusal("forbidden"));
  await expect(user("owner", "mine").send({ type: "delegate", data: "x" })).rejects.toEqual(refusal("not_found"));
  const relayed = { ...user("owner").caller, system: true, relayed: true };
  await expect(stage.runtime.start(relayed, { agent: "helper", session: "mine" })).rejects.toEqual(
    refusal("forbidden"),
  );
});
