/** What a step knows of an item kind: its name and its types, and not its behaviour, which itself takes a step. */

export interface ItemTypes {
  readonly kind: string;
  readonly data: unknown;
  readonly input: unknown;
  readonly state: string;
  readonly events: unknown;
  readonly roles: string;
  readonly view: unknown;
}

export interface KindHandle {
  readonly kind: string;
  readonly types: ItemTypes;
}

/** An item that is not yet in a session. It is plain data, so an effect can return one. */
export interface NewItem {
  readonly newItem: string;
  readonly data: unknown;
}
