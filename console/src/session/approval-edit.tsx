import type { ReactNode } from "react";
import type { ItemView } from "troupe-runtime/client";
import { sessionPath, url } from "../address.ts";
import { Action, type ActionProps } from "../forms/action.tsx";
import { type Schema, schemaLike } from "../forms/schema.ts";
import { useRead } from "../identity/viewer.tsx";
import { changesBetween } from "../parts/changes.tsx";
import { fieldsOf } from "../words.ts";
import { useScene } from "./context.ts";

/** Edits an approval's input in the form of the tool's own schema, starting from what the model wrote. */
export function ApprovalEdit({ item, action }: { item: ItemView; action: ActionProps }): ReactNode {
  const { input, written = input } = fieldsOf(item.view);
  const found = useRead<{ input: Schema }>(sessionPath(useScene().of) + url`/approvals/${item.id}/schema`, {
    once: true,
  });
  if (found.isPending) return null;
  const schema = found.data?.input.properties ? found.data.input : schemaLike(written);
  async function run(edited: unknown): Promise<unknown> {
    if (changesBetween(written, edited).length === 0) throw new Error("Nothing has been changed.");
    return action.run({ input: edited });
  }
  return <Action {...action} schema={schema} value={written} run={run} />;
}
