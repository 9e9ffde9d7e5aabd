/** What a tool can do with `context.sandbox`. The feature in `features/sandbox` provides it. */
import type { Duration } from "../engine.ts";

export interface Command {
  /** The program and its arguments. No shell reads them; for one, use `["sh", "-c", script]`. */
  readonly command: readonly string[];
  readonly stdin?: string | Uint8Array;
  /** Nothing of the host's environment is passed on: only this, `PATH`, `HOME` and `LANG`. */
  readonly env?: Readonly<Record<string, string>>;
  /** Written into the workspace first, by relative path. */
  readonly files?: Readonly<Record<string, string | Uint8Array>>;
  /** Host folders that the command may read, each under `/mnt/` and its name here. */
  readonly folders?: Readonly<Record<string, string>>;
  /** It can shorten the provider's limit, and never lengthen it. */
  readonly timeout?: Duration;
}

export type SandboxLimit = "time" | "memory" | "output" | "processes" | "disk";

export interface CommandResult {
  /** 137 when the sandbox ended it. */
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
  /** The limit for which the sandbox ended it. After `disk`, the workspace is gone. */
  readonly exceeded?: SandboxLimit;
  /** The workspace began empty: this is its first use, or the earlier one was lost. */
  readonly fresh: boolean;
}

/** An isolated place to run commands. Its files last from call to call, but are not durable. */
export interface Sandbox {
  exec(command: Command): Promise<CommandResult>;
  /** Paths are relative to the workspace. */
  writeFile(path: string, content: string | Uint8Array): Promise<void>;
  readFile(path: string): Promise<Buffer>;
}
