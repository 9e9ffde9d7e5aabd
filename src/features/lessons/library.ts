import { LRUCache } from "lru-cache";
import { LIMITS, Problem, type Runtime, type Service, systemCaller } from "../../agent/engine.ts";
import { CHARS_PER_TOKEN } from "../compaction/window.ts";
import type { Book } from "./book.ts";
import { bookOf, MAX_LESSONS, STALE, type Writing } from "./book-session.ts";
import { itemOf, type Lesson, type LessonData, lessonId } from "./lesson.ts";

const CACHED_LESSONS = 200_000;
const MAX_WRITE_TRIES = 20;
/** The part of the budget that standing preferences get ahead of any match. */
const STANDING_SHARE = 0.5;
const LINE_OVERHEAD_CHARS = 12;

export interface LessonOptions<Role extends string = string> {
  /** The most that recalled lessons add to a request. The default is 600. */
  readonly budgetTokens?: number;
  /** After each completed run, asks the model what it should remember. It costs one more model call per run. */
  readonly reflect?: boolean;
  /** The roles that decide whether a lesson may be used for everyone in the tenant. With none, none is. */
  readonly reviewers?: readonly Role[];
  /**
   * Roles that read other people's sessions, and may learn of their personal lessons from the agent's answers.
   * While the agent has such a role that is not listed, it neither recalls nor keeps personal lessons.
   */
  readonly visibleTo?: readonly Role[];
  /** Adds ranking by meaning to ranking by words. */
  embed?(text: string): Promise<ArrayLike<number>>;
}

/** Whose lessons: a person's or, with no `sub`, the tenant's shared ones. */
export interface Owner {
  readonly tenant: string;
  readonly sub: string | undefined;
}

interface Copy {
  readonly book: Book;
  /** Tells a book from an erased one of the same name. */
  readonly uid: string | undefined;
  seq: number;
}

export const libraryService = (agent: string): Service<Library> => ({ name: `lessons:${agent}` });

/** One agent's books on one node. A copy is checked against the store at each use, and reads only what is new. */
export class Library {
  readonly options: LessonOptions;
  readonly #runtime: Runtime;
  readonly #agent: string;
  readonly #copies = new LRUCache<string, Copy>({
    maxSize: CACHED_LESSONS,
    sizeCalculation: ({ book }) => book.lessons.size + 20,
  });
  readonly #writing = new Map<string, Promise<unknown>>();

  constructor(runtime: Runtime, agent: string, options: LessonOptions) {
    this.#runtime = runtime;
    this.#agent = agent;
    this.options = options;
  }

  async list(owner: Owner): Promise<Lesson[]> {
    return [...(await this.#open(owner)).book.lessons.values()].reverse();
  }

  async find(owner: Owner, id: string): Promise<Lesson> {
    return found((await this.#open(owner)).book, id);
  }

  /** The best that fit the budget, in a fixed order, so that the same lessons make the same prompt. */
  async recall(owners: readonly Owner[], query: string): Promise<Lesson[]> {
    const books = (await Promise.all(owners.map((owner) => this.#open(owner)))).map(({ book }) => book);
    if (books.every(({ lessons }) => lessons.size === 0)) return [];
    const vector = await this.#embed(query);
    const ranked = books.flatMap((book) => book.rank(query, vector)).sort((a, b) => b.score - a.score);
    const budget = (this.options.budgetTokens ?? 600) * CHARS_PER_TOKEN;
    const chosen: Lesson[] = [];
    let used = 0;
    const take = (lessons: readonly Lesson[], limit: number): void => {
      for (const lesson of lessons) {
        const size = Buffer.byteLength(lesson.text) + LINE_OVERHEAD_CHARS;
        if (used + size > limit || chosen.some(({ text }) => text === lesson.text)) continue;
        // An edit, or an older release, may have left two lessons about one wish. A person's own outranks a shared one.
        if ((books.map((book) => book.rivalOf(lesson.text)).find(Boolean) ?? lesson).id !== lesson.id) continue;
        used += size;
        chosen.push(lesson);
      }
    };
    take(
      books.flatMap((book) => book.standing()),
      budget * STANDING_SHARE,
    );
    take(
      ranked.map(({ lesson }) => lesson),
      budget,
    );
    return chosen.sort((a, b) => a.at - b.at || (a.id < b.id ? -1 : 1));
  }

  /** A repeat from the same run changes nothing, which makes this safe to retry. */
  learn(owner: Owner, text: string, source: Writing["source"], named?: string, key?: string): Promise<Lesson> {
    return this.#write(owner, { text, source, key }, (book) => {
      const same = book.sameAs(text);
      const replaces = named ?? (same ? undefined : book.rivalOf(text)?.id);
      const last = same?.latest ?? same?.source;
      const corrects = replaces !== undefined && replaces !== same?.id && (!same || book.lessons.has(replaces));
      if (same && !corrects && source.run && last?.run === source.run && last.session === source.session) return same;
      if (!same && !corrects && book.lessons.size >= MAX_LESSONS)
        throw new Problem("too_large", `There are already ${MAX_LESSONS} lessons. Remove some first.`);
      const old = corrects ? itemOf(found(book, replaces).id) : undefined;
      return { type: "learn", data: { same: same && itemOf(same.id), replaces: old, review: owner.sub === undefined } };
    });
  }

  edit(owner: Owner, id: string, text: string, by: string): Promise<Lesson> {
    return this.#write(owner, { text, source: { by } }, (book) => {
      if (found(book, id).status === "pending") throw new Problem("not_possible", "It is waiting for review.");
      const same = book.sameAs(text);
      return { type: "rewrite", data: { id: itemOf(id), same: same && itemOf(same.id) } };
    });
  }

  async remove(owner: Owner, id: string, by: string): Promise<void> {
    await this.find(owner, id);
    const event = { type: "remove", data: { id: itemOf(id) } };
    await this.#runtime.send(systemCaller(owner.tenant, by), bookOf(this.#agent, owner.sub), event);
  }

  async erase(owner: Owner): Promise<void> {
    const address = { tenant: owner.tenant, ...bookOf(this.#agent, owner.sub) };
    if (await this.#runtime.admin.peek(address)) await this.#runtime.admin.erase(address);
    this.#copies.delete(keyOf(owner));
  }

  /** Writes to one book take turns on a node; across nodes, one that saw a stale copy is refused and planned again. */
  #write(
    owner: Owner,
    { text, source, key: sentAs }: { text: string; source: Writing["source"]; key?: string },
    plan: (book: Book) => Lesson | { type: string; data: object },
  ): Promise<Lesson> {
    const attempt = async (): Promise<Lesson> => {
      const embedded = await this.#embed(text);
      const vector = embedded && Buffer.from(embedded.buffer).toString("base64");
      for (let tries = 1; ; tries++) {
        const { book, seq: seen } = await this.#open(owner);
        const planned = plan(book);
        if (!("type" in planned)) return planned;
        try {
          const { reply } = await this.#runtime.send(
            systemCaller(owner.tenant, source.by),
            bookOf(this.#agent, owner.sub),
            { type: planned.type, data: { ...planned.data, seen, text, vector, source } },
            { key: sentAs, start: { input: { shared: owner.sub === undefined } } },
          );
          return await this.find(owner, lessonId(owner.sub === undefined ? "shared" : "person", reply as string));
        } catch (error) {
          // A repeat is planned against the book that its first try changed, so it never is the same event.
          const written = (error as Problem).code === "key_conflict" && (await this.#open(owner)).book.sameAs(text);
          if (written) return written;
          if ((error as Error).message !== STALE || tries === MAX_WRITE_TRIES) throw error;
        }
      }
    };
    const key = keyOf(owner);
    const turn = (this.#writing.get(key) ?? Promise.resolve()).then(attempt, attempt).finally(() => {
      if (this.#writing.get(key) === turn) this.#writing.delete(key);
    });
    this.#writing.set(key, turn);
    return turn;
  }

  async #open(owner: Owner): Promise<Copy> {
    const { Book } = await import("./book.ts");
    const ref = bookOf(this.#agent, owner.sub);
    const stored = await this.#runtime.admin.reader({ tenant: owner.tenant, ...ref }).outline();
    const key = keyOf(owner);
    const cached = this.#copies.get(key);
    const copy =
      cached && cached.uid === stored?.origin.uid ? cached : { book: new Book(), uid: stored?.origin.uid, seq: 0 };
    if (copy !== cached) this.#copies.set(key, copy);
    const scope = owner.sub === undefined ? "shared" : "person";
    while (stored && copy.seq < stored.head.seq) {
      const page = { after: copy.seq, limit: LIMITS.pageMax };
      const entries = await this.#runtime.journal(systemCaller(owner.tenant), ref, page);
      if (entries.length === 0) break;
      // Another reader may have brought the copy further meanwhile.
      for (const { seq, items = [] } of entries.filter((entry) => entry.seq > copy.seq)) {
        for (const { id, at, data } of items.filter(({ kind }) => kind === "lesson")) {
          const { vector, replaces, ratings, ...rest } = data as LessonData;
          const lesson = {
            ...rest,
            id: lessonId(scope, id),
            scope,
            at,
            replaces: replaces && lessonId(scope, replaces),
          } as const;
          copy.book.put(
            lesson,
            vector ? new Float32Array(Uint8Array.from(Buffer.from(vector, "base64")).buffer) : undefined,
          );
        }
        copy.seq = seq;
      }
      // The cache weighs an entry only when it is new.
      this.#copies.delete(key);
      this.#copies.set(key, copy);
    }
    return copy;
  }

  /** Of unit length. Words alone rank when the embedding service fails. */
  async #embed(text: string): Promise<Float32Array | undefined> {
    if (!this.options.embed || text === "") return undefined;
    try {
      const vector = Float32Array.from(await this.options.embed(text));
      const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0)) || 1;
      return vector.map((value) => value / length);
    } catch (err) {
      this.#runtime.logger.warn({ err, agent: this.#agent }, "A text could not be embedded");
      return undefined;
    }
  }
}

function keyOf({ tenant, sub }: Owner): string {
  return JSON.stringify([tenant, sub]);
}

function found(book: Book, id: string): Lesson {
  const lesson = book.lessons.get(id);
  if (!lesson) throw new Problem("not_found", "There is no such lesson, or it is not yours.");
  return lesson;
}
