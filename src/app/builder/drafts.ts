/** Each builder has a draft of their own, so that a colleague's save or publish takes nobody's work away. */
import { z } from "zod";

/** The most people who can hold a draft of one definition at once. */
export const MAX_DRAFTS = 100;

/** The versions that were the latest and the live one when an edit began. Version 0 is none. */
export const editBase = z.object({ basedOn: z.int().min(0).optional(), basedOnLive: z.int().min(0).optional() });

/** The document itself is in the journal, at the position `seq`. */
export const draftRecord = editBase.extend({ by: z.string(), seq: z.number(), at: z.number() });

export type EditBase = z.output<typeof editBase>;
export type DraftRecord = z.output<typeof draftRecord>;

interface Drafts {
  readonly drafts?: readonly DraftRecord[];
  readonly draft?: number;
  readonly hasDraft: boolean;
  readonly by: string;
  readonly at: number;
}

/** Storage format 1 has one draft and no list. That draft counts as the work of whoever changed the definition last. */
export function draftsIn({ drafts, draft, hasDraft, by, at }: Drafts): readonly DraftRecord[] {
  return drafts ?? (hasDraft && draft !== undefined ? [{ by, seq: draft, at }] : []);
}
