import { z } from "zod";

const MAX_LESSON_CHARS = 1_000;
export const lessonText = z.string().trim().min(1).max(MAX_LESSON_CHARS);

/** Where a lesson came from: a run, or a person who wrote it. */
export const lessonSource = z.object({ by: z.string(), session: z.string().optional(), run: z.string().optional() });

export const lessonData = z.object({
  text: lessonText,
  source: lessonSource,
  /** Only a shared lesson is ever `pending` or `rejected`. */
  status: z.enum(["active", "pending", "rejected", "superseded", "retired", "removed"]),
  /** Rises with each edit. */
  revision: z.number(),
  /** How often it was learned, and where last. */
  times: z.number(),
  latest: lessonSource.optional(),
  replaces: z.string().optional(),
  /** The latest scores of runs that recalled it: by run for a personal lesson, and by person for a shared one. */
  ratings: z.record(z.string(), z.number()).optional(),
  reviewedBy: z.string().optional(),
  /** Its embedding, as base64 of 32-bit floats. */
  vector: z.string().optional(),
});

export type LessonData = z.output<typeof lessonData>;
export type LessonScope = "person" | "shared";

export interface Lesson extends Omit<LessonData, "vector" | "ratings"> {
  /** Starts with `p` for a person's and with `s` for a shared one. */
  readonly id: string;
  readonly scope: LessonScope;
  readonly at: number;
}

export const lessonId = (scope: LessonScope, item: string): string => scope[0] + item.slice(1);
export const itemOf = (lesson: string): string => `i${lesson.slice(1)}`;

const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const WORD = new RegExp(`[${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+`, "gu");

export function wordsOf(text: string): string[] {
  return text.normalize("NFKC").toLowerCase().match(WORD) ?? [];
}

/**
 * Equal for lessons that differ only in case, spacing, articles and sentence punctuation. It is this strict because
 * one word or sign, such as "not", is all that parts a lesson from its opposite.
 */
export function sameness(text: string): string {
  // A capital A after the first word is a name, as in "plan A".
  const plain = text
    .normalize("NFKC")
    .replace(/^\s*A\s+(?=\S)|(?<=\s)a\s+(?=\S)/g, "")
    .toLowerCase();
  const words = plain.split(/[\s。、]+/).map((word) => word.replace(/[.,;:!]$/, ""));
  return words.filter((word, at) => word && !(at < words.length - 1 && /^(an|the|please)$/.test(word))).join(" ");
}
