import { type ReactNode, useRef } from "react";
import type { AgentDocument } from "../../../src/app/builder/document.ts";
import { useChange } from "../forms/change.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Failure } from "../parts/basics.tsx";
import { save } from "../parts/download.ts";
import { fieldsOf } from "../words.ts";
import type { Editing } from "./use-edit.ts";

const UNFINISHED = ".draft.json";

async function textOf(file: File): Promise<string> {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8, so its accents would be lost. Save it as UTF-8.`);
  }
}

/** Loads the form from a file, and saves the form as one. */
export function FileButtons({ name, editing }: { name: string; editing: Editing }): ReactNode {
  const { client } = useViewer();
  const picker = useRef<HTMLInputElement>(null);
  const loading = useChange("Loading the file", async (file: File) => {
    const body = { source: await textOf(file), file: file.name };
    const signal = AbortSignal.timeout(30_000);
    // Work that this page saved may be unfinished, so the form marks its faults in place of the server refusing it.
    const checked = file.name.endsWith(UNFINISHED)
      ? { document: fieldsOf(JSON.parse(body.source)) }
      : await client.request<{ document: AgentDocument }>("POST", "/v1/builder/check", { body, signal });
    if (editing.source !== "none" && !confirm(`Replace your edits with ${file.name}?`)) return;
    editing.replace({ ...editing.edit, document: { ...checked.document, name } });
  });
  return (
    <>
      <input
        ref={picker}
        type="file"
        accept=".yaml,.yml,.json"
        hidden
        onChange={({ target }) => {
          if (target.files?.[0]) loading.mutate(target.files[0]);
          target.value = "";
        }}
      />
      <Button onClick={() => picker.current?.click()}>Load a file</Button>
      <Button onClick={() => save(`${JSON.stringify(editing.edit.document, null, 2)}\n`, name + UNFINISHED)}>
        Save as a file
      </Button>
      <Failure error={loading.error} />
    </>
  );
}
