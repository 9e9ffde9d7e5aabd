/** Leaves a session in each kind of wait, and some with work in flight. It uses only what release 0.1.0 has. */
import { setTimeout as sleep } from "node:timers/promises";
import { createStage, type StageOptions } from "troupe-runtime/testing";
import { WRITTEN_AT } from "../app.ts";
import { office } from "./app.ts";

async function until(check: () => unknown): Promise<void> {
  while (!(await check())) await sleep(20);
}

export async function playBusyDay(ports: StageOptions["ports"]): Promise<void> {
  const { app, acts } = office({ troubled: true });
  const stage = await createStage(app, { now: WRITTEN_AT.getTime() - 86_400_000, ports });
  const ann = (session: string, agent = "desk") => stage.as("customer", { sub: "ann", session, agent });
  const inbox = async () => (await stage.runtime.list(stage.as("manager").caller, "inbox")).entries;
  await sleep(1_000);
  await stage.advance("1d");
  await until(async () => (await inbox()).length > 0);

  for (const name of ["pay", "book", "payout", "ask", "runner"]) await ann(name).say(`Please ${name} ${name}`);
  await ann("shared").start();
  await ann("shared").send({ type: "addMember", data: { sub: "guest" } });
  for (const session of ["delegated", "overtaken", "shared"]) await ann(session).say(`Please clerk ${session}`);

  for (const session of ["signing", "dispatching", "awaiting"]) {
    await ann(session, "purchase").start({ order: session });
    const manager = stage.as("manager", { session, agent: "purchase" });
    const { id } = await manager.item("approval", "pending");
    const children = async () => (await inbox()).filter(({ agent }) => agent === "clerk");
    const before = (await children()).length;
    if (session !== "signing") await manager.send({ type: "approve", item: id });
    if (session !== "signing") await until(async () => (await children()).length > before);
    if (session !== "awaiting") continue;
    const [{ item, ...child }] = await children();
    await stage.runtime.send(manager.caller, child, { type: "approve", item });
    await ann(session, "purchase").until(({ state }) => state === "arrival");
  }

  for (const agent of ["perRun", "perDay"]) {
    await ann("spent", agent).say(`Please count ${agent}`);
    await ann("spent", agent).until(({ state }) => state === "paused");
  }
  await ann("paused").send({ type: "pause" });
  await ann("paused").say("Please count paused");
  await ann("failed").say("Please count failed");
  await ann("faulty").start();
  await stage.as("shop", { session: "faulty" }).send({ type: "note" }).catch(() => {});

  for (const text of ["charge charge", "look look", "label label", "count thinking"])
    await ann(text.split(" ")[1]).send({ type: "message", data: { text: `Please ${text}` } });
  await until(() => ["charge charge", "look look", "label label", "think"].every((act) => acts.includes(act)));
  await stage.close();
}
