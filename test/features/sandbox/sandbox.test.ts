import "../../support/bubblewrap.ts";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { statfs } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bubblewrap, defineAgent, defineApp, explain, SandboxUnavailable, shellTool, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { lastSeen } from "../../support/refunds.ts";
import { stage } from "../../support/stage.ts";

vi.mock("node:fs/promises", async (original) => {
  const real = await original();
  return { ...real, statfs: vi.fn(real.statfs) };
});

const MIB = 1024 * 1024;

function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), "troupe-sandbox-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function open(options = {}, signal = new AbortController().signal) {
  const sandbox = bubblewrap({ folder: scratch(), ...options }).open({ owner: "owner", id: "one", signal });
  return { sandbox, sh: (script, more = {}) => sandbox.exec({ command: ["sh", "-c", script], ...more }) };
}

test("a command gets its input, files and environment, and its workspace lasts", async () => {
  const { sandbox, sh } = open();
  const given = { stdin: "in ", files: { "a/b.txt": "file " }, env: { WORD: "env" } };
  expect(await sh('cat - a/b.txt; echo "$WORD"; echo oops >&2; exit 3', given)).toEqual({
    exitCode: 3,
    stdout: "in file env\n",
    stderr: "oops\n",
    fresh: true,
  });
  const script = "fs.writeFileSync('out', Buffer.from([0, 255]))";
  expect(await sandbox.exec({ command: ["node", "-e", script] })).toMatchObject({ exitCode: 0, fresh: false });
  expect([...(await sandbox.readFile("out"))]).toEqual([0, 255]);
  expect((await sandbox.exec({ command: ["no-such-program"] })).exitCode).toBe(127);
  expect((await sandbox.exec({ command: ["echo", "$HOME; *"] })).stdout).toBe("$HOME; *\n");
});

test("many files arrive whole, whatever their sizes and names", async () => {
  const contents = [Buffer.alloc(0), randomBytes(65_537), Buffer.from("é\n"), randomBytes(200_000), Buffer.alloc(0)];
  const odd = Object.fromEntries(contents.map((bytes, n) => [`-${n} $x/*\n${n}`, bytes]));
  const small = Object.fromEntries(Array.from({ length: 260 }, (_, n) => [`small/${n}`, "x"]));
  const { sandbox, sh } = open();

  expect((await sh("cat small/*", { files: { ...odd, ...small } })).stdout).toBe("x".repeat(260));
  for (const [path, bytes] of Object.entries(odd)) expect((await sandbox.readFile(path)).equals(bytes)).toBe(true);
});

test("it has none of the host's environment or files, and cannot reach a server on the host's loopback", async () => {
  vi.stubEnv("TROUPE_TEST_MARK", "from-the-host");
  onTestFinished(() => void vi.unstubAllEnvs());
  const file = join(scratch(), "host.txt");
  writeFileSync(file, "from-the-host");
  let connections = 0;
  const server = createServer((socket) => socket.end(String(++connections))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { sandbox, sh } = open();

  const names = (await sh("env")).stdout.match(/^\w+/gm).sort();
  expect(names.filter((name) => !["SHLVL", "_"].includes(name))).toEqual(["HOME", "LANG", "PATH", "PWD"]);
  expect(await sh(`cat ${file}`)).toMatchObject({ exitCode: 1, stdout: "" });
  const connect = `net.connect(${server.address().port}, "127.0.0.1").on("error", (e) => console.log(e.code))`;
  expect((await sandbox.exec({ command: ["node", "-e", connect] })).stdout).toBe("ECONNREFUSED\n");
  expect(connections).toBe(0);
});

test("a folder that it is lent can be read and not changed", async () => {
  const skill = scratch();
  writeFileSync(join(skill, "a.txt"), "lent");
  const result = await open().sh("cat /mnt/skill/a.txt; echo x > /mnt/skill/a.txt", { folders: { skill } });
  expect(result.stdout).toBe("lent");
  expect(readFileSync(join(skill, "a.txt"), "utf8")).toBe("lent");
});

test("file paths stay in the workspace, also through a link, and a NUL is refused", async () => {
  const file = join(scratch(), "host.txt");
  writeFileSync(file, "from-the-host");
  const { sandbox, sh } = open();
  await sh(`ln -s ${file} link`);

  await expect(sandbox.readFile("link")).rejects.toThrow("could not be read");
  await expect(sandbox.writeFile("link", "changed")).rejects.toThrow("could not be written");
  await expect(sandbox.readFile(file)).rejects.toThrow("not a path within");
  await expect(sandbox.writeFile("../x", "")).rejects.toThrow("not a path within");
  await expect(sh("true", { env: { A: "a\0b" } })).rejects.toThrow("NUL");
  expect(readFileSync(file, "utf8")).toBe("from-the-host");
});

test("a command is ended at its limit on time, output or processes, with all that it started", async () => {
  expect(await open({ timeout: 200 }).sh("sleep 600 & sleep 600", { timeout: "1h" })).toMatchObject({
    exceeded: "time",
  });
  expect(await open().sh("sleep 600", { timeout: 0 })).toMatchObject({ exceeded: "time", exitCode: 137 });
  expect(await open({ outputBytes: 10 }).sh("yes")).toMatchObject({ exceeded: "output", stdout: "y\n".repeat(5) });
  const many = "for n in $(seq 20); do sleep 600 & done; wait";
  expect(await open({ processes: 8 }).sh(many)).toMatchObject({ exceeded: "processes" });
  expect(await open().sh("sleep 600 & echo left")).toMatchObject({ exitCode: 0, stdout: "left\n" });
});

test("memory is limited for one process and for all together, and so is a file's size", async () => {
  const { sandbox, sh } = open({ memoryBytes: 64 * MIB, fileBytes: MIB });
  expect((await sh("dd if=/dev/zero of=/dev/null bs=600M count=1")).stderr).toContain("memory exhausted");
  const holders = "for n in 1 2 3 4; do dd if=/dev/zero bs=30M count=1 | sleep 600 & done; wait";
  expect((await sh(holders)).exceeded).toBe("memory");
  expect((await sh("head -c 2000000 /dev/zero > big")).exitCode).not.toBe(0);
  expect(await sandbox.readFile("big")).toHaveLength(MIB);
});

test("a session's workspaces share a limit on disk, and the one that passes it is removed", async () => {
  const folder = scratch();
  const provider = bubblewrap({ folder, diskBytes: 4 * MIB });
  const sandboxOf = (owner, id) => provider.open({ owner, id, signal: new AbortController().signal });
  const sh = (id, script, owner = "owner") => sandboxOf(owner, id).exec({ command: ["sh", "-c", script] });
  const three = "head -c 3000000 /dev/zero > $(printf 'caf\\351')";

  expect((await sh("kept", three)).exitCode).toBe(0);
  expect((await sh("kept", three, "another")).exitCode).toBe(0);
  expect(await sh("quick", three)).toMatchObject({ exceeded: "disk", exitCode: 137 });
  expect((await sh("slow", `${three}; sleep 600`)).exceeded).toBe("disk");
  expect((await sh("empty", "seq 500 | xargs touch")).exceeded).toBe("disk");
  await expect(sandboxOf("owner", "given").writeFile("f", Buffer.alloc(2 * MIB))).rejects.toThrow("limit on disk");

  expect(readdirSync(join(folder, "owner"))).toEqual(["kept"]);
  expect(await sh("quick", "ls")).toMatchObject({ exitCode: 0, stdout: "", fresh: true });
  expect((await sh("quick", "fallocate -l 1M f")).stderr).toContain("not supported");
});

test("a locked folder neither costs a workspace nor hides what it holds", async () => {
  const { sh } = open({ diskBytes: 4 * MIB });
  expect(await sh("mkdir d; echo kept > d/f; chmod 0 d")).toMatchObject({ exitCode: 0, exceeded: undefined });
  expect((await sh("stat -c %a d; cat d/f")).stdout).toBe("500\nkept\n");
  expect((await sh("mkdir e; head -c 5000000 /dev/zero > e/f; chmod 0 e")).exceeded).toBe("disk");
});

test("on a disk that is nearly full, commands end, idle workspaces make room, and then nothing starts", async () => {
  const folder = scratch();
  const [older, newer] = ["0", "1"].map((digit) => join(folder, `session-${digit.repeat(24)}`));
  for (const [hoursAgo, idle] of [
    [2, older],
    [1, newer],
  ]) {
    mkdirSync(idle);
    utimesSync(idle, 0, Date.now() / 1000 - hoursAgo * 3600);
  }
  const fullWhile = (path) =>
    vi
      .mocked(statfs)
      .mockImplementation(async () => ({ bsize: 4096, blocks: 1e6, bavail: existsSync(path) ? 9 : 1e6 }));
  onTestFinished(() => void vi.mocked(statfs).mockReset());
  const { sh } = open({ folder });

  fullWhile(join(folder, "owner/one/big"));
  expect((await sh("touch big; sleep 600")).exceeded).toBe("disk");
  fullWhile(older);
  expect((await sh("true")).exitCode).toBe(0);
  expect([older, newer].map(existsSync)).toEqual([false, true]);
  fullWhile(folder);
  await expect(sh("true")).rejects.toThrow("nearly full");
});

test("a cancel ends the command", async () => {
  const folder = scratch();
  const controller = new AbortController();
  const running = open({ folder }, controller.signal).sh("touch began; sleep 600");
  await expect.poll(() => existsSync(join(folder, "owner/one/began"))).toBe(true);
  controller.abort(new Error("Cancelled."));
  await expect(running).rejects.toThrow("Cancelled.");
});

test("where bubblewrap is missing or cannot set up, the command is refused and does not run on the host", async () => {
  const mark = join(scratch(), "ran");
  for (const options of [{ program: "no-such-bwrap" }, { readOnly: [join(scratch(), "absent")] }])
    await expect(open(options).sh(`touch ${mark}`)).rejects.toBeInstanceOf(SandboxUnavailable);
  expect(existsSync(mark)).toBe(false);
});

test("workspaces that nobody has used for a day are removed, locked folders and all", async () => {
  const folder = scratch();
  const owner = `session-${"0".repeat(24)}`;
  const old = bubblewrap({ folder }).open({ owner, id: "old", signal: new AbortController().signal });
  await old.exec({ command: ["sh", "-c", "mkdir -p a/b && chmod 0 a/b a"] });
  utimesSync(join(folder, owner), 0, 0);
  await open({ folder }).sh("true");
  await expect.poll(() => readdirSync(folder)).toEqual(["owner"]);
});

test("a session drives several sandboxes, outlives the loss of them, and takes them along when erased", async () => {
  const folder = scratch();
  const shell = (sandbox, script) => ({ calls: [{ name: "shell", input: { sandbox, script } }] });
  const script = [
    shell("a", "echo 1 > f"),
    shell("b", "cat f"),
    shell("a", "cat f"),
    "Done.",
    shell("a", "ls"),
    "Lost.",
  ];
  const model = scriptedModel(script);
  const agent = defineAgent({ name: "coder", model, instructions: "x", tools: { shell: shellTool() } });
  const s = await stage(defineApp({ agents: [agent], sandbox: bubblewrap({ folder }) }));
  await s.as("user").say("Work");
  rmSync(join(folder, readdirSync(folder)[0]), { recursive: true });
  await s.as("user").say("Go on");

  const calls = await s.as("auditor").items("toolCall");
  expect(calls.map(({ view: { output } }) => [output.exitCode, output.stdout, output.fresh])).toEqual([
    [0, "", true],
    [1, "", true],
    [0, "1\n", false],
    [0, "", true],
  ]);
  const { facts } = await explain(s.runtime, s.as("operator").caller, `coder/test/${calls[0].id}`);
  expect(facts[0].detail.sandboxes).toMatchObject([{ provider: "bubblewrap", trust: "isolated" }]);
  await s.runtime.admin.erase({ tenant: "default", agent: "coder", session: "test" });
  await expect.poll(() => readdirSync(folder)).toEqual([]);
});

test("a worker never offers its own older files once another worker's disk has had the sandbox", async () => {
  const [one, other] = [scratch(), scratch()];
  const model = scriptedModel(({ messages }) =>
    messages.at(-1).role === "user"
      ? { calls: [{ name: "shell", input: { script: "echo >> f; wc -l < f" } }] }
      : "Done.",
  );
  const agents = [defineAgent({ name: "coder", model, instructions: "x", tools: { shell: shellTool() } })];
  const s = await stage(defineApp({ agents }));

  for (const folder of [one, one, other, one, one]) {
    await s.restart({ app: defineApp({ agents, sandbox: bubblewrap({ folder }) }) });
    await s.as("user").say("Count");
  }

  const calls = await s.as("auditor").items("toolCall");
  expect(calls.map(({ view: { output } }) => `${output.stdout.trim()} ${output.fresh}`)).toEqual([
    "1 true",
    "2 false",
    "1 true",
    "1 true",
    "2 false",
  ]);
  expect(readdirSync(one, { recursive: true }).filter((path) => path.endsWith("/f"))).toHaveLength(1);
});

test("a secret that a command prints is redacted, even when the output limit cuts it short", async () => {
  const model = scriptedModel([{ calls: [{ name: "run" }] }, "Done."]);
  const run = tool({
    description: "Run.",
    input: z.object({}),
    credentials: { key: "read" },
    run: (_, { sandbox, credentials }) =>
      sandbox().exec({
        command: ["sh", "-c", "echo $KEY | base64 -w 8; yes $KEY"],
        env: { KEY: credentials.get("key") },
      }),
  });
  const agents = [defineAgent({ name: "a", model, instructions: "x", tools: { run } })];
  const sandbox = bubblewrap({ folder: scratch(), outputBytes: 66 });
  const s = await stage(defineApp({ agents, sandbox, credentials: { key: "planted-9f2c71e0b5" } }));
  await s.as("user").say("Run");
  expect(lastSeen(model).match(/\[redacted\]/g)).toHaveLength(2);
  expect(lastSeen(model)).not.toContain("planted");
});
