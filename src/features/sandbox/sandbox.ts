import { ToolError } from "../../agent/tool.ts";
import type { Duration } from "../../engine.ts";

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

export interface SandboxRequest {
  /** Stands for the session, and `id` for one of its sandboxes. Both are safe as file names. */
  readonly owner: string;
  readonly id: string;
  /**
   * For a provider whose workers each have their own disk, which `place` names. The number changes once the sandbox has
   * been used elsewhere, and files that were kept under an earlier one are then out of date.
   */
  visit?(place: string): Promise<number>;
  /** Ends whatever is running. */
  readonly signal: AbortSignal;
}

/** Implement it to run commands in containers, microVMs or a hosted service. */
export interface SandboxProvider {
  /** Both are recorded on each call that uses a sandbox. */
  readonly name: string;
  readonly trust: string;
  /** The same request gives the same workspace, for as long as that lasts. */
  open(request: SandboxRequest): Sandbox;
  /** Removes the sandboxes of a session that was erased. Every node calls it. */
  release(owner: string): Promise<void>;
}

/** Isolation is not to be had, so the command did not run. */
export class SandboxUnavailable extends ToolError {
  override readonly name: string = "SandboxUnavailable";

  constructor(why: string) {
    super(`No sandbox is available, so nothing was run. ${why}`, { code: "sandbox_unavailable" });
  }
}
