import { type AnyItemKind, type Item, writeJson } from "./engine.ts";

const MODEL = { sub: "model", roles: ["model"] };

/** What the model sees of an item, as text. Undefined when it does not see the item. */
export function modelView(kind: AnyItemKind, { id, data, state, value }: Item): string | undefined {
  const view = kind.views.get("model")?.({ id, data, state, value, viewer: MODEL });
  return view === undefined || typeof view === "string" ? view : writeJson(view);
}
