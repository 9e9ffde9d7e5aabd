import { Network } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { ItemView, SessionView } from "troupe-runtime/client";
import { sessionLink, sessionPath } from "../address.ts";
import { useRead } from "../identity/viewer.tsx";
import { Badge, Button, Empty, Loaded } from "../parts/basics.tsx";
import { label } from "../words.ts";
import { childOf } from "./bodies.tsx";

/** Each open branch is one request, so a wide or deep tree opens only as the reader asks. */
const OPENED = { depth: 3, width: 5 };
const ITEMS = 1_000;

const delegationsIn = ({ items }: SessionView): ItemView[] => items.filter(({ kind }) => kind === "delegation");

export function DelegationTree({ session, loadOlder }: { session: SessionView; loadOlder(): void }): ReactNode {
  return (
    <>
      {delegationsIn(session).length === 0 ? (
        <Empty icon={Network} title="No delegated work">
          Sub-agents and workflows that this session starts appear here.
        </Empty>
      ) : (
        <div className="card tree">
          <div>
            <strong>This session</strong>
            <Branches session={session} depth={1} />
          </div>
        </div>
      )}
      {session.next && <Button onClick={loadOlder}>Look in earlier items</Button>}
    </>
  );
}

function Branches({ session, depth }: { session: SessionView; depth: number }): ReactNode {
  const items = delegationsIn(session);
  const opened = depth <= OPENED.depth && items.length <= OPENED.width;
  return (
    items.length > 0 && (
      <ul className="plain stack">
        {items.map((item) => (
          <Branch key={item.id} item={item} depth={depth} opened={opened} />
        ))}
      </ul>
    )
  );
}

function Branch({ item, depth, opened }: { item: ItemView; depth: number; opened: boolean }): ReactNode {
  const child = childOf(item);
  const [open, setOpen] = useState(opened);
  const below = useRead<SessionView>(sessionPath(child), { query: { limit: ITEMS }, enabled: open });
  return (
    <li>
      <div className="row">
        <a href={sessionLink(child)}>{label(child.agent)}</a>
        <Badge state={item.state} />
        <span className="muted small text">{child.session}</span>
        {!open && (
          <Button look="quiet" onClick={() => setOpen(true)}>
            Expand
          </Button>
        )}
      </div>
      {open && <Loaded query={below}>{(session) => <Branches session={session} depth={depth + 1} />}</Loaded>}
    </li>
  );
}
