import type { ItemView, SessionView } from "../machines/gateway.ts";

/** Further lines are indented, so that no text can pass for another item. */
export function indented(text: string): string {
  return text.replaceAll("\n", "\n    ");
}

export function messageIn({ kind, view }: ItemView): { role: string; text: string; from?: string } | undefined {
  const isMessage = kind === "message" && typeof (view as { text?: unknown } | null)?.text === "string";
  return isMessage ? (view as { role: string; text: string }) : undefined;
}

export function renderItem(item: ItemView): string {
  const { id, kind, state, view, can } = item;
  const message = messageIn(item);
  if (message)
    return indented(`${id} ${message.from ?? "agent"}${state === "sent" ? "" : ` (${state})`}: ${message.text}`);
  return indented(`${id} [${kind} ${state}]${content(view)}${controls(can)}`);
}

export function renderSession({ seq, state, view, can }: SessionView): string {
  return indented(`[session ${state}, at ${seq}]${content(view)}${controls(can)}`);
}

export function renderView(session: SessionView): string {
  const older = session.next ? [`Older items: --before ${session.next}`] : [];
  return [...older, ...session.items.map(renderItem), renderSession(session)].join("\n");
}

function content(view: unknown): string {
  const text = typeof view === "string" ? view : JSON.stringify(view ?? {});
  return text === "{}" ? "" : ` ${text}`;
}

function controls(can: readonly string[]): string {
  return can.length > 0 ? `\ncan: ${can.join(", ")}` : "";
}
