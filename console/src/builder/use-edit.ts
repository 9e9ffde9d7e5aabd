/** A builder's unpublished work: kept in the browser as they type, and on the server when they save. */

import { useEffect, useState } from "react";
import type { Outbox } from "troupe-runtime/client";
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
  /** Drops the edit that this render shows, once the server has answered about it. False if the person has typed on. */
  finish(): boolean;
}

const PREFIX = "builder/";

/** The agents whose edits only this browser has. */
export function typedNames({ drafts }: Outbox): string[] {
  return drafts.names().flatMap((name) => (name.startsWith(PREFIX) ? name.slice(PREFIX.length) : []));
}

export function useEdit(name: string, details: DefinitionDetails | undefined, blank: Edit["document"]): Editing {
  const { outbox } = useViewer();
  const draftName = PREFIX + name;
  const [typed, setTyped] = useDraft<Edit>(outbox, draftName);
  const [replacements, setReplacements] = useState(0);
  const { draft, draftSaved, document = blank, latest = 0, live = 0 } = details ?? {};
  const edit = typed ?? {
    document: (draft as Edit["document"] | undefined) ?? document,
    basedOn: draftSaved?.basedOn ?? latest,
    basedOnLive: draftSaved?.basedOnLive ?? live,
  };
  const isSaved = draft !== undefined && changesBetween(draft, edit.document).length === 0;
  const isStored = isSaved && draftSaved?.basedOn === edit.basedOn && draftSaved.basedOnLive === edit.basedOnLive;
  const isPublished = latest > edit.basedOn && changesBetween(document, edit.document).length === 0;
  // A copy of what the server has would later hide a newer draft that this person saves from another browser.
  const isCopy = typed !== undefined && (isStored || isPublished);
  useEffect(() => {
    if (isCopy) outbox.drafts.set(draftName, undefined);
  }, [isCopy, outbox, draftName]);

  function replace(next: Edit | undefined): void {
    setTyped(next);
    setReplacements((count) => count + 1);
  }
  return {
    edit,
    source: isSaved ? "saved" : typed ? "typed" : "none",
    generation: `${replacements}/${edit.basedOnLive}`,
    change: (changed) => setTyped({ ...edit, document: changed }),
    replace,
    finish() {
      const now = outbox.drafts.get(draftName) as Edit | undefined;
      if (now && changesBetween(now.document, edit.document).length > 0) return false;
      replace(undefined);
      return true;
    },
  };
}
