/**
 * Recognises lessons that are about the same wish, whether they agree or not, so that the newer can replace the older.
 * It goes by English words and calls no model. What it misses, the model can still name as `replaces`.
 */

const setOf = (words: string): ReadonlySet<string> => new Set(words.split(" "));

/** Words that say for or against, and nothing of what. */
const WISHES = setOf(
  "like dislike love hate prefer want wish enjoy favor favour use avoid stop always never not no dont doesnt longer anymore",
);
const FILLERS = setOf(
  "a an the please do does is are be to in with of any should must from now on really more using they them",
);
const ANYONE = setOf("she he they i user person customer this");
/** Values of which one rules out the others. */
const ALTERNATIVES = [
  setOf("short long brief detailed concise verbose"),
  setOf("formal informal casual"),
  setOf("metric imperial"),
  setOf("numbered bulleted"),
];
const ANSWERS = setOf("answer reply respond response write speak");
const LANGUAGES = setOf(
  "arabic chinese czech danish dutch english finnish french german greek hebrew hindi italian japanese korean norwegian polish portuguese russian spanish swedish thai turkish ukrainian vietnamese",
);

export interface Topic {
  /** Equal for lessons about the same thing. */
  readonly key: string;
  /** Whom it names as having the wish, if anyone. */
  readonly subject: string | undefined;
}

const singular = (word: string): string =>
  WISHES.has(word) || FILLERS.has(word) ? word : word.replace(/ies$/, "y").replace(/(?<=\p{L}{2}[^s])s$/u, "");

/** Undefined for a lesson that states no wish. */
export function topicOf(text: string): Topic | undefined {
  const plain = text.normalize("NFKC").toLowerCase().replace(/['’]/g, "");
  const words = (plain.match(/[\p{L}\p{N}\p{M}]+|[<>=≤≥%$€£+]/gu) ?? [])
    .filter((word) => !ANYONE.has(word))
    .map(singular);
  const at = words.findIndex((word) => WISHES.has(word));
  const isAnswer = words.some((word) => ANSWERS.has(word));
  if (at < 0 && !isAnswer) return undefined;
  const before = words.slice(0, Math.max(at, 0)).filter((word) => !FILLERS.has(word));
  const subject = before.length === 1 && !ANSWERS.has(before[0] ?? "") ? before[0] : undefined;
  const about = words.slice(subject === undefined ? 0 : at).filter((word) => !WISHES.has(word) && !FILLERS.has(word));
  const general = about.map((word) => {
    if (ANSWERS.has(word)) return "answer";
    if (isAnswer && LANGUAGES.has(word)) return "#language";
    const group = ALTERNATIVES.findIndex((values) => values.has(word));
    // "Never write long answers" agrees with "Likes short answers", and the newer says it just as well.
    return group < 0 ? word : `#${group}`;
  });
  return general.length > 0 ? { key: [...new Set(general)].sort().join(" "), subject } : undefined;
}

export const isSameWish = (a: Topic, b: Topic): boolean =>
  a.key === b.key && (a.subject === undefined || b.subject === undefined || a.subject === b.subject);

/** Whether a lesson holds whatever is asked, so that no request need share a word with it. */
export function isStanding(text: string): boolean {
  return /\b(always|never|from now on|every time|toujours|jamais|immer|niemals|siempre|nunca)\b|总是|始终|永远|一律|常に/i.test(
    text,
  );
}
