/** JSON values by name that outlive a page, kept in a browser's storage. */

/** The part of the Web Storage interface that is used. Pass `localStorage`. */
export type KeyValueStorage = Pick<Storage, "getItem" | "setItem" | "removeItem" | "key" | "length">;

/** Each value has a storage key of its own, so that two tabs never overwrite each other's values. */
export class SavedValues<Value> {
  readonly #storage: KeyValueStorage;
  readonly #prefix: string;
  readonly #values = new Map<string, Value>();
  readonly #listeners = new Set<() => void>();
  #all: readonly Value[] | undefined;

  constructor(storage: KeyValueStorage, prefix: string) {
    this.#storage = storage;
    this.#prefix = prefix;
    for (let position = 0; position < storage.length; position++) this.#load(storage.key(position));
  }

  get(name: string): Value | undefined {
    return this.#values.get(name);
  }

  names(): string[] {
    return [...this.#values.keys()];
  }

  /** The same array until a value changes. */
  all(): readonly Value[] {
    this.#all ??= [...this.#values.values()];
    return this.#all;
  }

  /** Undefined removes the value. If the storage is full, the value lasts only as long as the page. */
  set(name: string, value: Value | undefined): void {
    if (value === undefined) this.#values.delete(name);
    else this.#values.set(name, value);
    try {
      if (value === undefined) this.#storage.removeItem(this.#prefix + name);
      else this.#storage.setItem(this.#prefix + name, JSON.stringify(value));
    } catch {
      // An older value must not outlive a newer one that does not fit.
      this.#storage.removeItem(this.#prefix + name);
    }
    this.#announce();
  }

  /** Calls the listener after each change. Returns the function that stops that. */
  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** Takes in a change that another tab made to this storage key. */
  refresh(storageKey: string | null): void {
    if (this.#load(storageKey)) this.#announce();
  }

  #load(storageKey: string | null): boolean {
    if (!storageKey?.startsWith(this.#prefix)) return false;
    const name = storageKey.slice(this.#prefix.length);
    const text = this.#storage.getItem(storageKey);
    if (text === null) this.#values.delete(name);
    else this.#values.set(name, JSON.parse(text) as Value);
    return true;
  }

  #announce(): void {
    this.#all = undefined;
    for (const listener of this.#listeners) listener();
  }
}
