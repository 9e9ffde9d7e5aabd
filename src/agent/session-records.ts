import {
  type Address,
  adminService,
  type Gateway,
  type Head,
  type ItemRecord,
  itemNumber,
  type JournalEntry,
  notFound,
  type Origin,
  type Reader,
  systemCaller,
} from "./engine.ts";

/** A session's committed items and journal, by id and position. It checks no access and reads nothing twice. */
export class SessionRecords {
  readonly address: Address;
  readonly head: Head;
  readonly origin: Origin;
  readonly #reader: Reader;
  readonly #entries = new Map<string, Promise<JournalEntry>>();
  readonly #items = new Map<string, Promise<ItemRecord | undefined>>();

  static async open(runtime: Gateway, address: Address): Promise<SessionRecords> {
    const admin = runtime.require(adminService);
    await admin.definitionOf(address);
    // Reading the journal's empty end brings an archived session back.
    await runtime.journal(systemCaller(address.tenant), address, { after: Number.MAX_SAFE_INTEGER });
    const reader = admin.reader(address);
    const stored = await reader.outline();
    if (!stored) throw notFound();
    return new SessionRecords(address, reader, stored);
  }

  private constructor(address: Address, reader: Reader, { head, origin }: { head: Head; origin: Origin }) {
    this.address = address;
    this.#reader = reader;
    this.head = head;
    this.origin = origin;
  }

  /** The latest version of an item. */
  item(id: string): Promise<ItemRecord | undefined> {
    return once(this.#items, id, async () => {
      if (!(itemNumber(id) <= this.head.items)) return undefined;
      const open = await this.#reader.parse((await this.#reader.hot([id])).records);
      return (open.get(id) as ItemRecord | undefined) ?? (await this.#reader.closedItems([id]))[0];
    });
  }

  /** One field of an entry. Large values in its other fields, such as an artifact's bytes, stay unread. */
  async field<Field extends keyof JournalEntry>(seq: number, field: Field): Promise<JournalEntry[Field]> {
    const read = async (): Promise<JournalEntry> => (await this.#reader.entries([seq], field))[0] as JournalEntry;
    return (await once(this.#entries, `${seq}${field}`, read))[field];
  }
}

function once<T>(cache: Map<string, T>, key: string, make: () => T): T {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}
