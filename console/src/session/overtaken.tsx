import { X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { ItemView } from "troupe-runtime/client";
import { Button } from "../parts/basics.tsx";
import { fieldsOf, label } from "../words.ts";
import { titleOf } from "./bodies.tsx";

const OVERTAKEN = ["invalidated", "expired"];

/** Tells the reader when something that they could have decided was overtaken, for its card may have scrolled away. */
export function Overtaken({ items }: { items: readonly ItemView[] }): ReactNode {
  const [watched, setWatched] = useState<ReadonlySet<string>>(new Set());
  const asking = items.filter(({ id, can }) => can.length > 0 && !watched.has(id));
  if (asking.length > 0) setWatched(new Set([...watched, ...asking.map(({ id }) => id)]));
  const overtaken = items.filter(({ id, state }) => watched.has(id) && OVERTAKEN.includes(state));
  const item = overtaken.at(-1);
  // A newer request of the same kind has taken its place.
  if (!item || items.findLast(({ kind }) => kind === item.kind) !== item) return null;
  const { reason, fact } = fieldsOf(item.view);
  const { type } = fieldsOf(fact);
  const why = typeof type === "string" ? label(type) : reason;
  return (
    <div className="notice pinned" data-tone="bad" role="alert">
      <p>
        <strong>
          {titleOf(item)} {item.state}
        </strong>
        {typeof why === "string" && `: ${why}`}
      </p>
      <Button look="quiet" aria-label="Dismiss" onClick={() => setWatched(new Set())}>
        <X />
      </Button>
    </div>
  );
}
