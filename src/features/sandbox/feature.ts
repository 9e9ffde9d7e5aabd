import { z } from "zod";
import { idOf } from "../../agent/assignments/assignment.ts";
import type { Address, Extension } from "../../agent/engine.ts";
import { type Feature, type ToolInvocation, withContext } from "../../agent/feature.ts";
import { type Tool, tool } from "../../agent/tool.ts";
import type { CommandResult, Sandbox, SandboxProvider } from "./sandbox.ts";
import { visit, visitEvents, visitHandlers } from "./visits.ts";
import { isOwner } from "./workspaces.ts";

/** What a call records of each sandbox that it used. */
export interface SandboxUse {
  readonly id: string;
  readonly provider: string;
  readonly trust: string;
}

const RELEASES = "_sandboxes";

export function sandboxFeature(provider: SandboxProvider): Feature {
  function open({ context, notes }: ToolInvocation, name: string): Sandbox {
    // The key begins with the session's random id, so a later session of the same name inherits no files.
    const id = idOf(context.idempotencyKey.split(".")[0], name);
    const others = ((notes.sandboxes as SandboxUse[] | undefined) ?? []).filter((use) => use.id !== id);
    notes.sandboxes = [...others, { id, provider: provider.name, trust: provider.trust }];
    return provider.open({
      owner: ownerOf(context.address),
      id,
      signal: context.signal,
      visit: (place) => visit(context, { id, place }),
    });
  }
  return {
    name: "troupe.sandboxes",
    events: visitEvents,
    on: visitHandlers,
    aroundTool: (call, next) => next(withContext(call, { sandbox: (name = "default") => open(call, name) })),
  };
}

/** Removes an erased session's workspaces, on whichever nodes have any. */
export function sandboxExtension(provider: SandboxProvider): Extension {
  return {
    name: "sandboxes",
    setUp: (runtime) =>
      runtime.channel(RELEASES).subscribe((owner) => {
        if (!isOwner(owner)) return;
        provider.release(owner).catch((err: unknown) => runtime.logger.warn({ err }, "A workspace was not removed"));
      }),
    erased: (address, runtime) => runtime.channel(RELEASES).publish(ownerOf(address)),
  };
}

const shellInput = z.object({
  script: z.string().describe("The script, for sh."),
  sandbox: z.string().max(64).default("default").describe("Each name is a separate workspace."),
});

/** A tool that lets the model run shell scripts in the session's sandboxes. */
export function shellTool(): Tool<never, never, z.output<typeof shellInput>, CommandResult> {
  return tool({
    description:
      "Run a shell script in an isolated Linux workspace with no network. Files last between calls; " +
      "`fresh: true` in the result means that the workspace began empty, so earlier files are gone.",
    input: shellInput,
    // A sandbox reaches nothing outside itself, so a script that a crash cut short can run again.
    effect: "idempotent",
    run: ({ script, sandbox }, context) => context.sandbox(sandbox).exec({ command: ["sh", "-c", script] }),
  });
}

function ownerOf({ tenant, agent, session }: Address): string {
  return `session-${idOf(tenant, agent, session)}`;
}
