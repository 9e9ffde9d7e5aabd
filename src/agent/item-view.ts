import { type Caller, type Gateway, type ItemView, itemId, itemNumber, Problem, type SessionRef } from "./engine.ts";

/** One item as the caller sees it. Undefined if they do not see it, or its session. */
export async function itemIn(
  gateway: Gateway,
  caller: Caller,
  session: SessionRef,
  id: string,
): Promise<ItemView | undefined> {
  try {
    const { items } = await gateway.view(caller, session, { before: itemId(itemNumber(id) + 1), limit: 1 });
    return items.find((item) => item.id === id);
  } catch (error) {
    if (error instanceof Problem && error.code === "not_found") return undefined;
    throw error;
  }
}
