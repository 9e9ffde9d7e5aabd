/** A builder's unpublished work: kept in the browser as they type, and on the server when they save. */

import { useState } from "react";
import { useDraft } from "troupe-runtime/react";
import type { AgentDocument } from "../../../src/app/builder/document.ts";
import type { DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { useViewer } from "../identity/viewer.tsx";
import { changesBetween } from "../parts/changes.tsx";

export interface Edit {
  readonly document: Partial<AgentDocument>;
  /** The latest and the live version when the edit began. Publishing is refused once either has changed. */
  readonly basedOn: number;
  readonly basedOnLive: number;
}

export interface Editing {
  readonly edit: Edit;
  /** `typed`: only this browser has it. `saved`: it is this person's draft on the server. `none`: nothing is edited. */
  readonly source: "typed" | "saved" | "none";
  /** Changes whenever the whole document is replaced, for inputs that keep text of their own. */
  readonly generation: string;
  change(document: Edit["document"]): void;
  replace(edit: Edit | undefined): void;
}

export function useEdit(name: string, details: DefinitionDetails | undefined, blank: Edit["document"]): Editing {
  const [typed, setTyped] = useDraft<Edit>(useViewer().outbox, `builder/${name}`);
  const [replacements, setReplacements] = useState(0);
  const { draft, draftSaved, document = blank, latest = 0, live = 0 } = details ?? {};
  const edit = typed ?? {
    document: (draft as Edit["document"] | undefined) ?? document,
    basedOn: draftSaved?.basedOn ?? latest,
    basedOnLive: draftSaved?.basedOnLive ?? live,
  };
  const isSaved = draft !== undefined && changesBetween(draft, edit.document).length === 0;
  return {
    edit,
    source: isSaved ? "saved" : typed ? "typed" : "none",
    generation: `${replacements}/${edit.basedOnLive}`,
    change: (changed) => setTyped({ ...edit, document: changed }),
    replace(next) {
      setTyped(next);
      setReplacements(replacements + 1);
    },
  };
}
