/** One command under bubblewrap, from its start until it exits or passes a limit. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import { ToolError } from "../../agent/tool.ts";
import { noPreallocation } from "./disk.ts";
import { type SandboxLimit, SandboxUnavailable } from "./sandbox.ts";
import { usageOf } from "./usage.ts";

const WATCH_EVERY_MS = 100;
export const KILLED = 137;

/** The kernel counts memory that is only reserved, and Node 24 reserves this much for code before it starts. */
const UNTOUCHED_BYTES = 512 * 1024 * 1024;

type Pipes = [Writable, Readable, Readable, Writable, Readable, Writable];

export interface Confinement {
  readonly program: string;
  readonly isolation: readonly string[];
  readonly command: readonly string[];
  readonly stdin: string | Uint8Array | undefined;
  readonly timeoutMs: number;
  readonly memoryBytes: number;
  readonly outputBytes: number;
  readonly fileBytes: number;
  readonly processes: number;
  /** Each is asked again and again while the command runs, and true ends it. */
  readonly diskChecks: readonly (() => Promise<boolean>)[];
  readonly signal: AbortSignal;
}

export interface Exit {
  readonly exitCode: number;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  readonly exceeded: SandboxLimit | undefined;
}

export async function runConfined(confinement: Confinement): Promise<Exit> {
  const { isolation, command, signal, memoryBytes, fileBytes } = confinement;
  // A NUL ends an argument, so one within a value would begin an option of the sandbox itself.
  if (command.length === 0 || [...isolation, ...command].some((text) => text.includes("\0")))
    throw new ToolError("A command needs a program, and neither it nor its environment may hold a NUL character.");
  signal.throwIfAborted();
  const child = spawn(
    locate("prlimit"),
    [
      ...[
        `--data=${memoryBytes + UNTOUCHED_BYTES}`,
        `--fsize=${fileBytes}`,
        "--core=0",
        "--",
        locate(confinement.program),
      ],
      // The environment goes through a pipe, since anyone on the host can read a command line.
      ...["--args", "3", "--json-status-fd", "4", "--seccomp", "5", "--"],
      // Through the shell, a missing program is the command's failure (127) and not the sandbox's.
      ...["/bin/sh", "-c", 'exec "$@"', "sh", ...command],
    ],
    { env: {}, stdio: Array(6).fill("pipe") },
  );
  const [stdin, stdout, stderr, options, status, filter] = child.stdio as unknown as Pipes;
  // A command need not read its input.
  for (const pipe of [stdin, options, filter]) pipe.on("error", () => {});
  options.end(`${isolation.join("\0")}\0`);
  filter.end(noPreallocation());
  stdin.end(confinement.stdin);

  let report = "";
  let exceeded: SandboxLimit | undefined;
  let ending = false;
  const reported = (field: string): number => Number(new RegExp(`"${field}": (\\d+)`).exec(report)?.[1]);
  const end = (limit?: SandboxLimit): void => {
    exceeded ??= limit;
    ending = true;
    const init = reported("child-pid");
    if (!init || child.exitCode !== null) return;
    try {
      // Everything in the sandbox dies with its first process.
      process.kill(init, "SIGKILL");
    } catch {
      // It has just ended by itself.
    }
  };
  status.on("data", (chunk) => {
    report += chunk;
    if (ending && Number.isNaN(reported("exit-code"))) end();
  });

  let room = confinement.outputBytes;
  const collect = (stream: Readable): Buffer[] => {
    const chunks: Buffer[] = [];
    stream.on("data", (chunk: Buffer) => {
      if (room > 0) chunks.push(chunk.subarray(0, room));
      room -= chunk.length;
      if (room < 0) end("output");
    });
    return chunks;
  };
  const output = [collect(stdout), collect(stderr)] as const;
  const timer = setTimeout(end, confinement.timeoutMs, "time");
  const watches = [
    watch(async () => {
      const usage = await usageOf(reported("child-pid"));
      if (usage && usage.processes > confinement.processes) end("processes");
      else if (usage && usage.memoryBytes > memoryBytes) end("memory");
    }),
    ...confinement.diskChecks.map((isOver) => watch(async () => (await isOver().catch(() => true)) && end("disk"))),
  ];
  const abort = (): void => end();
  signal.addEventListener("abort", abort);
  try {
    await once(child, "close");
  } finally {
    clearTimeout(timer);
    for (const watching of watches) clearInterval(watching);
    signal.removeEventListener("abort", abort);
  }

  signal.throwIfAborted();
  const exitCode = ending || child.signalCode ? KILLED : reported("exit-code");
  const errors = Buffer.concat(output[1]);
  // Bubblewrap reports an exit code only for a command that it got as far as starting.
  if (Number.isNaN(exitCode)) throw new SandboxUnavailable(errors.toString().trim().slice(0, 500));
  return { exitCode, stdout: Buffer.concat(output[0]), stderr: errors, exceeded };
}

/** A slow measurement holds up no other, and does not pile up. */
function watch(measure: () => Promise<unknown>): NodeJS.Timeout {
  let measuring = false;
  return setInterval(async () => {
    if (measuring) return;
    measuring = true;
    await measure();
    measuring = false;
  }, WATCH_EVERY_MS);
}

/** The child gets no `PATH` of the host's, so its programs are looked up here. */
function locate(program: string): string {
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => resolve(folder, program))
    .find((path) => existsSync(path));
  if (found) return found;
  throw new SandboxUnavailable(`${program} was not found. Sandboxes need Linux, bubblewrap 0.8 and util-linux.`);
}
