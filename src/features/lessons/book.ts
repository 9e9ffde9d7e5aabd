/** A node's copy of one book, indexed for recall. This module loads the search library. */
import MiniSearch from "minisearch";
import { type Lesson, sameness, wordsOf } from "./lesson.ts";
import { isSameWish, isStanding, type Topic, topicOf } from "./topics.ts";

/** Words of a query that are searched, and lessons that they may match in all. The rarest words come first. */
const MAX_QUERY_WORDS = 24;
const MAX_POSTINGS = 2_500;
const MAX_QUERY_CHARS = 4_000;
const CANDIDATES = 100;
/** The usual constant of reciprocal rank fusion. */
const FUSION = 60;

export interface Ranked {
  readonly lesson: Lesson;
  readonly score: number;
}

/** Folds the commonest English endings, so that "summaries" finds "summary". */
function stem(word: string): string {
  return word.length > 4 ? word.replace(/ies$/, "y").replace(/(?<!s)s$|ing$|ed$/, "") : word;
}

const termsOf = (text: string): string[] => wordsOf(text).map(stem);

export class Book {
  /** Those that are active or wait for review. */
  readonly lessons = new Map<string, Lesson>();
  readonly #bySameness = new Map<string, string>();
  readonly #vectors = new Map<string, Float32Array>();
  readonly #frequency = new Map<string, number>();
  readonly #index = new MiniSearch<Lesson>({ fields: ["text"], tokenize: termsOf, processTerm: (term) => term });
  readonly #byTopic = new Map<string, Map<string, Topic>>();
  readonly #standing = new Set<string>();
  /** The active ones, least recently learned first. */
  readonly #recent: string[] = [];

  /** Takes in a lesson as it now stands. */
  put(lesson: Lesson, vector?: Float32Array): void {
    const { id, status, text } = lesson;
    this.#forget(id);
    if (status !== "active" && status !== "pending") return;
    this.lessons.set(id, lesson);
    this.#bySameness.set(sameness(text), id);
    if (status !== "active") return;
    this.#index.add(lesson);
    this.#count(text, 1);
    this.#recent.push(id);
    if (isStanding(text)) this.#standing.add(id);
    const topic = topicOf(text);
    if (topic) this.#byTopic.set(topic.key, (this.#byTopic.get(topic.key) ?? new Map()).set(id, topic));
    if (vector) this.#vectors.set(id, vector);
  }

  sameAs(text: string): Lesson | undefined {
    return this.lessons.get(this.#bySameness.get(sameness(text)) ?? "");
  }

  /** The newest active lesson about the same wish as this text, which the text restates or contradicts. */
  rivalOf(text: string): Lesson | undefined {
    const topic = topicOf(text);
    if (!topic) return undefined;
    const rivals = [...(this.#byTopic.get(topic.key) ?? [])].filter(([, other]) => isSameWish(topic, other));
    const [newest] = rivals.map(([id]) => id).sort((a, b) => Number(b.slice(1)) - Number(a.slice(1)));
    return this.lessons.get(newest ?? "");
  }

  /** Those that hold whatever is asked: the most often learned first, and then the latest. */
  standing(): Lesson[] {
    const lessons = [...this.#standing].map((id) => this.lessons.get(id) as Lesson);
    return lessons
      .reverse()
      .sort((a, b) => b.times - a.times)
      .slice(0, CANDIDATES);
  }

  /** Those that match by words or by meaning, then the latest: a preference often shares no word with a request. */
  rank(query: string, vector?: Float32Array): Ranked[] {
    const scores = new Map<string, number>();
    const fuse = (ids: readonly string[], weight: number): void => {
      for (const [rank, id] of ids.entries()) scores.set(id, (scores.get(id) ?? 0) + weight / (FUSION + rank));
    };
    fuse(this.#matching(query), 1);
    if (vector) fuse(this.#nearest(vector), 1);
    fuse(this.#recent.slice(-CANDIDATES).reverse(), 0.01);
    return [...scores].map(([id, score]) => ({ lesson: this.lessons.get(id) as Lesson, score }));
  }

  #matching(query: string): string[] {
    const counted = [...new Set(termsOf(query.slice(-MAX_QUERY_CHARS)))]
      .map((term) => ({ term, count: this.#frequency.get(term) ?? 0 }))
      .filter(({ count }) => count > 0)
      .sort((a, b) => a.count - b.count);
    let postings = 0;
    const terms = counted.slice(0, MAX_QUERY_WORDS).filter(({ count }, at) => {
      postings += count;
      return at === 0 || postings <= MAX_POSTINGS;
    });
    const found = this.#index.search(terms.map(({ term }) => term).join(" "), { tokenize: (text) => text.split(" ") });
    return found.slice(0, CANDIDATES).map(({ id }) => id as string);
  }

  #nearest(query: Float32Array): string[] {
    const near: [id: string, similarity: number][] = [];
    for (const [id, vector] of this.#vectors) {
      // A vector of another length came from another embedding model.
      if (vector.length !== query.length) continue;
      let similarity = 0;
      for (let at = 0; at < query.length; at++) similarity += (vector[at] as number) * (query[at] as number);
      if (similarity > 0) near.push([id, similarity]);
    }
    return near
      .sort((a, b) => b[1] - a[1])
      .slice(0, CANDIDATES)
      .map(([id]) => id);
  }

  #forget(id: string): void {
    const old = this.lessons.get(id);
    if (!old) return;
    this.lessons.delete(id);
    this.#vectors.delete(id);
    if (this.#bySameness.get(sameness(old.text)) === id) this.#bySameness.delete(sameness(old.text));
    if (old.status !== "active") return;
    this.#standing.delete(id);
    const { key = "" } = topicOf(old.text) ?? {};
    if (this.#byTopic.get(key)?.delete(id) && this.#byTopic.get(key)?.size === 0) this.#byTopic.delete(key);
    this.#index.remove(old);
    this.#count(old.text, -1);
    this.#recent.splice(this.#recent.lastIndexOf(id), 1);
  }

  #count(text: string, delta: number): void {
    for (const term of new Set(termsOf(text))) {
      const count = (this.#frequency.get(term) ?? 0) + delta;
      if (count > 0) this.#frequency.set(term, count);
      else this.#frequency.delete(term);
    }
  }
}
