import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../../cli/program.ts";
import { sharedServers } from "../../support/cluster-nodes.ts";

const clusterOf = sharedServers();

function desk(env = {}) {
  const made = project(env);
  copyFileSync("test/features/checkpoints/orders.ts", join(made.folder, "orders.ts"));
  const write = (file, app) =>
    writeFileSync(
      join(made.folder, file),
      `import { folderBlobs } from "troupe-runtime"; import { orders } from "./orders.ts"; export default ${app};`,
    );
  write("app.ts", 'orders(1, { app: { archive: { in: folderBlobs("shelf") } } })');
  write("next.ts", "orders(2)");
  write("broken.ts", "orders(2, { item: { migrations: {} } })");
  const out = async (args, options?) => {
    const { code, stdout, stderr } = await made.run(args, options);
    return `${code} ${stdout}${stderr}`.trim();
  };
  return { ...made, out };
}

test("a running embedded node is checked, archived and exported, and its pending order ships in a cluster", {
  timeout: 180_000,
}, async () => {
  const { folder, node, out } = desk();
  expect(await out("check next.ts")).toMatch(/^1 .*There is no store/);
  await node(["dev", "app.ts"]);
  await out("send desk one place");
  expect(await out("check next.ts")).toMatch(/^0 Checked 1 in .*: 0 would fail/);
  expect(await out("check broken.ts")).toMatch(
    /^1 error: default\/desk\/one: The order "i1".*\nChecked 1 .* 1 would fail/,
  );
  expect(await out("fork desk one trial --at 1")).toBe("0 Forked at position 1 as trial.");
  expect(await out("erase desk trial")).toMatch(/^1 .*--yes/);
  expect(await out("erase desk trial --yes --reason tidying")).toBe("0 Erased desk/trial.");
  expect(await out("archive desk --idle-for 1ms")).toBe("0 In the archive 1, recent or busy 0.");
  expect(await out("export backup.ndjson")).toBe("0 Exported 6 to backup.ndjson.");
  expect(readdirSync(folder).filter((name) => name.startsWith("backup"))).toEqual(["backup.ndjson"]);

  const { servers, namespace } = clusterOf(undefined);
  const settings = {
    REDIS_URL: servers.redis.url,
    NATS_URL: servers.nats.url,
    TROUPE_NAMESPACE: namespace,
    TROUPE_JWT_SECRET: "s".repeat(40),
  };
  expect(await out("serve app.ts", { env: settings })).toMatch(/^1 .*a folder that other nodes may not see/s);
  const env = { ...settings, TROUPE_URL: (await node(["serve", "next.ts"], { env: settings })).url };
  writeFileSync(join(folder, "short.ndjson"), readFileSync(join(folder, "backup.ndjson"), "utf8").replace(/.*\n$/, ""));
  expect(await out("import short.ndjson", { env })).toMatch(/^1 .*cut short/);
  expect(await out("import backup.ndjson", { env })).toMatch(
    /^0 Imported 6, already here 0, erased since 0, refused 0.\nThey are held/,
  );
  expect(await out("release", { env })).toBe("0 Released 1.");
  expect(await out("send desk one accept --item i1 --role clerk --wait", { env })).toMatch(/^0 .*shipped/s);
  expect(await out("acts", { env })).toMatch(/dev +import.*dev +export.*dev +erase +desk\/trial +tidying/s);
  expect(await out("check next.ts", { env })).toMatch(/^0 Checked 8 in Redis: 0 would fail/);
});
