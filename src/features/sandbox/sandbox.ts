import { ToolError } from "../../agent/tool.ts";
import type { Sandbox } from "../../agent/tools/sandbox.ts";

export type { Command, CommandResult, Sandbox, SandboxLimit } from "../../agent/tools/sandbox.ts";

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
