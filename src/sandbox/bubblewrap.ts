import { tmpdir } from "node:os";
import { join, posix, resolve } from "node:path";
import { DefinitionError, type Duration, toMs } from "../engine.ts";
import { ToolError } from "../sdk/tool.ts";
import { type Exit, runConfined } from "./confined-process.ts";
import { isolationArguments, WORKSPACE } from "./isolation.ts";
import type { Command, Sandbox, SandboxProvider, SandboxRequest } from "./sandbox.ts";
import { Workspaces } from "./workspaces.ts";

const MIB = 1024 * 1024;

export interface BubblewrapOptions {
  /** For each command. The defaults are 60 s, 512 MiB, 1 MiB of output, 64 MiB a file and 128 processes. */
  readonly timeout?: Duration;
  readonly memoryBytes?: number;
  readonly outputBytes?: number;
  readonly fileBytes?: number;
  readonly processes?: number;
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
  const limits = { memoryBytes, outputBytes, fileBytes, processes };
  for (const [name, value] of Object.entries(limits)) {
    if (!Number.isSafeInteger(value) || value < 1)
      throw new DefinitionError(`A sandbox's \`${name}\` is a whole number from 1.`);
  }
  const maxMs = toMs(options.timeout ?? "60s", "A sandbox's `timeout`");
  const shared = (options.readOnly ?? []).map((path) => [resolve(path), resolve(path)] as const);
  const workspaces = new Workspaces(
    resolve(options.folder ?? join(tmpdir(), `troupe-sandboxes-${process.getuid?.()}`)),
    toMs(options.keepFor ?? "1d", "A sandbox's `keepFor`"),
  );

  function open({ owner, id, signal }: SandboxRequest): Sandbox {
    let fresh = false;

    async function run(
      { command, stdin, env, folders = {}, timeout }: Command,
      maxOutput = outputBytes,
    ): Promise<Exit> {
      const timeoutMs = Math.min(maxMs, toMs(timeout ?? maxMs, "A command's `timeout`"));
      const workspace = await workspaces.prepare(owner, id);
      fresh ||= workspace.fresh;
      const scratchBytes = Math.ceil(memoryBytes / 4);
      const own = Object.entries(folders).map(([name, path]) => [resolve(path), within("/mnt", name)] as const);
      const readOnly = [...shared, ...own];
      const isolation = isolationArguments({ folder: workspace.folder, readOnly, env, scratchBytes });
      const program = options.program ?? "bwrap";
      return runConfined({ ...limits, outputBytes: maxOutput, program, isolation, command, stdin, timeoutMs, signal });
    }

    // Files go in and out through a command, so that a path can lead only where a command could go.
    async function onFile(script: string, path: string, stdin?: string | Uint8Array): Promise<Buffer> {
      const command = ["sh", "-c", script, "sh", within(WORKSPACE, path)];
      const { exitCode, stdout, stderr, exceeded } = await run({ command, stdin }, fileBytes);
      if (exitCode === 0) return stdout;
      const why = exceeded ? `It passed the limit on ${exceeded}.` : stderr.toString().trim().slice(0, 500);
      throw new ToolError(
        `The sandbox's file "${path}" could not be ${stdin === undefined ? "read" : "written"}. ${why}`,
      );
    }

    const writeFile: Sandbox["writeFile"] = async (path, content) =>
      void (await onFile('mkdir -p "$(dirname "$1")" && cat > "$1"', path, content));

    return {
      writeFile,
      readFile: (path) => onFile('cat "$1"', path),
      async exec(command) {
        for (const [path, content] of Object.entries(command.files ?? {})) await writeFile(path, content);
        const { exitCode, stdout, stderr, exceeded } = await run(command);
        const result = { exitCode, stdout: stdout.toString(), stderr: stderr.toString(), exceeded, fresh };
        fresh = false;
        return result;
      },
    };
  }

  return { name: "bubblewrap", trust: "isolated", open, release: (owner) => workspaces.release(owner) };
}

function within(folder: string, path: string): string {
  const full = posix.resolve(folder, path);
  if (full.startsWith(`${folder}/`)) return full;
  throw new ToolError(`"${path.slice(0, 200)}" is not a path within ${folder}.`);
}
