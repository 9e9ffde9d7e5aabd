import { tmpdir } from "node:os";
import { basename, dirname, join, posix, resolve } from "node:path";
import { DefinitionError, type Duration, toMs } from "../../agent/engine.ts";
import { ToolError } from "../../agent/tool.ts";
import { locate } from "../../store/app-folder.ts";
import { type Exit, KILLED, runConfined } from "./confined-process.ts";
import { holdsMore, isNearlyFull } from "./disk.ts";
import { isolationArguments, WORKSPACE } from "./isolation.ts";
import type { Command, Sandbox, SandboxProvider, SandboxRequest } from "./sandbox.ts";
import { Workspaces } from "./workspaces.ts";

const MIB = 1024 * 1024;
const FILES_AT_ONCE = 256;
/** Cuts its input into files, by pairs of a path and a length. */
const WRITE = `set -e; while [ $# -gt 0 ]; do
  [ -d "\${1%/*}/" ] || mkdir -p "\${1%/*}"
  dd of="$1" count="$2" bs=64K iflag=count_bytes,fullblock status=none
  shift 2
done`;

export interface BubblewrapOptions {
  /** For each command. The defaults are 60 s, 512 MiB, 1 MiB of output, 64 MiB a file and 128 processes. */
  readonly timeout?: Duration;
  readonly memoryBytes?: number;
  readonly outputBytes?: number;
  readonly fileBytes?: number;
  readonly processes?: number;
  /** For all of a session's workspaces together. The default is 512 MiB. */
  readonly diskBytes?: number;
  /** Where workspaces are kept. The default is under the system's temporary folder. */
  readonly folder?: string;
  /** How long a session's workspaces last after their last use. The default is a day. */
  readonly keepFor?: Duration;
  /** Further host paths that commands may read. */
  readonly readOnly?: readonly string[];
  /** The default is `bwrap`, found on `PATH`. */
  readonly program?: string;
}

/** Sandboxes made of Linux namespaces: no network, nothing of the host's environment, and a workspace each. */
export function bubblewrap(options: BubblewrapOptions = {}): SandboxProvider {
  const { memoryBytes = 512 * MIB, outputBytes = MIB, fileBytes = 64 * MIB, processes = 128 } = options;
  const { diskBytes = 512 * MIB, program = "bwrap" } = options;
  const limits = { memoryBytes, outputBytes, fileBytes, processes };
  for (const [name, value] of Object.entries({ ...limits, diskBytes })) {
    if (!Number.isSafeInteger(value) || value < 1)
      throw new DefinitionError(`A sandbox's \`${name}\` is a whole number from 1.`);
  }
  const maxMs = toMs(options.timeout ?? "60s", "A sandbox's `timeout`");
  const shared = (options.readOnly ?? []).map((path) => [locate(path), locate(path)] as const);
  const workspaces = new Workspaces(
    resolve(options.folder ?? join(tmpdir(), `troupe-sandboxes-${process.getuid?.()}`)),
    toMs(options.keepFor ?? "1d", "A sandbox's `keepFor`"),
    maxMs,
  );

  function open(request: SandboxRequest): Sandbox {
    const { owner, signal } = request;
    let fresh = false;

    async function run(
      { command, stdin, env, folders = {}, timeout }: Command,
      { maxOutput = outputBytes, measured = true } = {},
    ): Promise<Exit> {
      const timeoutMs = Math.min(maxMs, toMs(timeout ?? maxMs, "A command's `timeout`"));
      const workspace = await workspaces.prepare(request);
      fresh ||= workspace.fresh;
      const scratchBytes = Math.ceil(memoryBytes / 4);
      const own = Object.entries(folders).map(([name, path]) => [locate(path), within("/mnt", name)] as const);
      const readOnly = [...shared, ...own];
      const isolation = isolationArguments({ folder: workspace.folder, readOnly, env, scratchBytes });
      const session = dirname(workspace.folder);
      const isOver = (): Promise<boolean> => holdsMore(session, diskBytes);
      const diskChecks = [isOver, () => isNearlyFull(session)];
      const confinement = { ...limits, outputBytes: maxOutput, diskChecks, program, isolation, timeoutMs, signal };
      const [ended] = await Promise.allSettled([runConfined({ ...confinement, command, stdin })]);
      // A command that was quick or cancelled may have passed the limit unseen.
      const over = (ended.status === "fulfilled" && ended.value.exceeded === "disk") || (measured && (await isOver()));
      if (over) await workspaces.release(owner, basename(workspace.folder));
      if (ended.status === "rejected") throw ended.reason;
      return over ? { ...ended.value, exitCode: KILLED, exceeded: "disk" } : ended.value;
    }

    // Files go in and out through a command, so that a path can lead only where a command could go.
    async function readFile(path: string): Promise<Buffer> {
      const command = ["cat", within(WORKSPACE, path)];
      const exit = await run({ command }, { maxOutput: fileBytes, measured: false });
      return outputOf(exit, `file "${path}" could not be read`);
    }

    async function writeFiles(files: Command["files"] = {}): Promise<void> {
      const waiting = Object.entries(files).map(([path, content]) => ({ path, bytes: Buffer.from(content) }));
      while (waiting.length > 0) {
        const batch = waiting.splice(0, FILES_AT_ONCE);
        const pairs = batch.flatMap(({ path, bytes }) => [within(WORKSPACE, path), String(bytes.length)]);
        const stdin = Buffer.concat(batch.map(({ bytes }) => bytes));
        outputOf(await run({ command: ["sh", "-c", WRITE, "sh", ...pairs], stdin }), "files could not be written");
      }
    }

    return {
      readFile,
      writeFile: (path, content) => writeFiles({ [path]: content }),
      async exec(command) {
        await writeFiles(command.files);
        const { exitCode, stdout, stderr, exceeded } = await run(command);
        const result = { exitCode, stdout: stdout.toString(), stderr: stderr.toString(), exceeded, fresh };
        fresh = false;
        return result;
      },
    };
  }

  return { name: "bubblewrap", trust: "isolated", open, release: (owner) => workspaces.release(owner) };
}

function outputOf({ exitCode, stdout, stderr, exceeded }: Exit, failure: string): Buffer {
  if (exitCode === 0) return stdout;
  const why = exceeded ? `It passed the limit on ${exceeded}.` : stderr.toString().trim().slice(0, 500);
  throw new ToolError(`The sandbox's ${failure}. ${why}`);
}

function within(folder: string, path: string): string {
  const full = posix.resolve(folder, path);
  if (full.startsWith(`${folder}/`)) return full;
  throw new ToolError(`"${path.slice(0, 200)}" is not a path within ${folder}.`);
}
