import { Inbox } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { ListEntry } from "troupe-runtime/client";
import { sessionLink } from "../address.ts";
import { Button, Empty, Loaded } from "../parts/basics.tsx";
import { useLiveList } from "../parts/lists.tsx";
import { Page } from "../parts/page.tsx";
import { Card } from "../session/item.tsx";
import { SingleItem } from "../session/single.tsx";
import { fieldsOf, label } from "../words.ts";

const PAGE = 10;
const MOST = 200;

export const keyOf = ({ agent, session, item }: ListEntry): string => JSON.stringify([agent, session, item]);

/**
 * A list whose entries keep their places until the page is left: one that is decided or invalidated stays to say
 * so, and new ones go last. A button never slides under a finger that was aimed at another.
 */
export function SteadyList(props: {
  name: string;
  empty: ReactNode;
  children(entry: ListEntry, left: boolean): ReactNode;
}): ReactNode {
  const [limit, setLimit] = useState(PAGE);
  const { entries, more, error } = useLiveList(props.name, limit);
  const [seen, setSeen] = useState<ReadonlyMap<string, ListEntry>>(new Map());
  const current = new Map(entries?.map((entry) => [keyOf(entry), entry]));
  const all = new Map([...seen, ...current]);
  if (all.size > seen.size) setSeen(all.size > 2 * MOST ? current : all);
  return (
    <Loaded query={{ data: entries, error: error ?? null }}>
      {() =>
        all.size === 0 ? (
          props.empty
        ) : (
          <>
            <ul className="plain stack">
              {[...all].map(([key, entry]) => (
                <li className="stack" key={key}>
                  {props.children(entry, !current.has(key))}
                </li>
              ))}
            </ul>
            {more && limit < MOST && <Button onClick={() => setLimit(limit + PAGE)}>Show more</Button>}
          </>
        )
      }
    </Loaded>
  );
}

export function Origin({ entry }: { entry: ListEntry }): ReactNode {
  // The runtime's own sessions have names that mean nothing to a reader.
  if (entry.agent.startsWith("_")) return null;
  return (
    <p className="muted small text">
      {label(entry.agent)} · <a href={sessionLink(entry)}>{entry.session}</a>
    </p>
  );
}

export function InboxPage(): ReactNode {
  return (
    <Page title="Inbox" note="The approvals and questions that wait for you." shape="narrow">
      <SteadyList
        name="inbox"
        empty={
          <Empty icon={Inbox} title="Nothing is waiting for you">
            New requests appear here as they come.
          </Empty>
        }
      >
        {(entry, left) => {
          const { kind, title } = fieldsOf(entry.summary);
          const isOwnTitle = typeof title === "string" && kind !== "approval" && kind !== "question";
          return (
            <SingleItem of={entry} id={entry.item} left={left}>
              {(item) =>
                item && (
                  <Card item={item} title={isOwnTitle ? title : undefined}>
                    <Origin entry={entry} />
                  </Card>
                )
              }
            </SingleItem>
          );
        }}
      </SteadyList>
    </Page>
  );
}
