import { type JetStreamManager, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { until } from "../support/servers.ts";
import { render } from "./chart.ts";
import { workspace } from "./programs.ts";
import { runChartNats } from "./servers.ts";

const integration = (tenant, role, key) => ({ tenant, role, password: { secretName: "integrations", key } });
const integrations = {
  labs: integration("north", "lab", "labs"),
  "more-labs": integration("north", "lab", "more-labs"),
  odd: integration("st. é *", ">", "odd"),
};
const passwords = { troupe: "12345e67", labs: "1 #$x;{", "more-labs": "true", odd: "9kb" };
const secrets = Object.fromEntries(Object.entries(passwords).map(([user, text]) => [`integrations/${user}`, text]));
secrets["troupe/NATS_PASSWORD"] = passwords.troupe;
const OWN = "troupe.in.north.lab.discharge.s1";

describe.each([1, 3])("the chart's NATS on %i real servers", (replicas) => {
  const place = workspace();
  const connections = [];
  let chart: Awaited<ReturnType<typeof render>>;
  let servers = [];
  let manager: JetStreamManager;
  const login = async (user, pass = passwords[user], server = servers.at(-1)) => {
    connections.push(await connect({ servers: `127.0.0.1:${server.port}`, user, pass, reconnect: false }));
    return connections.at(-1);
  };
  const stored = async (subject) =>
    (await manager.streams.getMessage("TROUPE_IN", { last_by_subj: subject }))?.string();

  beforeAll(async () => {
    chart = await render({ nats: { enabled: true, replicas, integrations } });
    servers = await runChartNats(place, chart, secrets);
    const node = await login("troupe", passwords.troupe, servers[0]);
    manager = await jetstreamManager(node, { checkAPI: false, timeout: 2000 });
    const stream = { name: "TROUPE_IN", subjects: ["troupe.in.>"], num_replicas: replicas };
    await until("the stream exists", () => manager.streams.add(stream));
    const labs = jetstream(await login("labs"));
    await until("every server knows the stream", () => labs.publish(OWN, "first"));
  });
  afterAll(async () => {
    await Promise.all(connections.map((connection) => connection.close()));
    await place.close();
  });

  test.each([
    ["labs", OWN],
    ["more-labs", "troupe.in.north.lab._topic.patient%3A42"],
    ["odd", "troupe.in.st%2E%20%C3%A9%20%2A.%3E.discharge.s1"],
  ])("%s can publish to %s, and is told that it was stored", async (user, subject) => {
    expect((await jetstream(await login(user)).publish(subject, user)).stream).toBe("TROUPE_IN");
    expect(await stored(subject)).toBe(user);
  });

  test.each([
    ["labs", "troupe.in.south.lab.discharge.s1"],
    ["labs", "troupe.in.north.nurse.discharge.s1"],
    ["labs", "troupe.node.n1"],
    ["labs", "$JS.API.STREAM.INFO.TROUPE_IN"],
    ["odd", OWN],
  ])("%s cannot publish to %s", async (user, subject) => {
    await expect((await login(user)).request(subject, "")).rejects.toThrow(/Permissions Violation/i);
  });

  test.each([">", "troupe.watch.>", OWN])("an integration cannot subscribe to %s", async (subject) => {
    const labs = await login("labs");
    const error = await new Promise((callback) => labs.subscribe(subject, { callback }));
    expect(error.message).toMatch(/Permissions Violation/i);
  });

  test("an integration's inbox holds only its own replies", async () => {
    const labs = await login("labs");
    const heard = [];
    labs.subscribe("_INBOX.>", { callback: (_error, { subject }) => heard.push(subject) });
    await labs.flush();
    await jetstream(await login("more-labs")).publish(OWN, "theirs");
    await manager.streams.info("TROUPE_IN");
    labs.publish(OWN, "mine", { reply: "_INBOX.mine" });
    await expect.poll(() => heard).toEqual(["_INBOX.mine"]);
  });

  test("a reply subject does not carry an integration's message into another role", async () => {
    const labs = await login("labs");
    const elsewhere = "troupe.in.north.nurse.discharge.s2";
    labs.publish(OWN, "a", { reply: elsewhere });
    for (const text of ["b", "c"]) await jetstream(labs).publish(OWN, text);
    expect(await stored(elsewhere)).toBeUndefined();
  });

  test("a wrong password, or none, is refused", async () => {
    await expect(login("labs", "wrong")).rejects.toThrow(/Authorization/i);
    await expect(login(undefined)).rejects.toThrow(/Authorization/i);
  });

  test("the paths of its probes answer", async () => {
    const { startupProbe, livenessProbe, readinessProbe } = chart.pod("nats").containers[0];
    for (const { httpGet } of [startupProbe, livenessProbe, readinessProbe]) {
      await expect
        .poll(async () => (await fetch(`http://127.0.0.1:${servers[0].monitorPort}${httpGet.path}`)).status)
        .toBe(200);
    }
  });
});
