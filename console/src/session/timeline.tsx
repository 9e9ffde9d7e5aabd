import { History } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { JournalEntry, SessionView } from "troupe-runtime/client";
import { sessionPath } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useOutline, useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Empty, Loaded, Notice, Section, Time } from "../parts/basics.tsx";
import { useSettled } from "../parts/lists.tsx";
import { isBlank, Value } from "../parts/value.tsx";
import { fieldsOf, label } from "../words.ts";
import { titleOf } from "./bodies.tsx";
import { forkAction } from "./checkpoints.tsx";
import { useScene } from "./context.ts";
import { Item } from "./item.tsx";
import { SessionFacts } from "./live.tsx";

const ENTRIES = 40;
/** An auditor's reads are entries too, so more is read than is shown. */
const SEARCHED = 400;
const ITEMS = 30;

/** The journal beside the session as it stood at one position. */
export function Timeline({ latest }: { latest: number }): ReactNode {
  const { of } = useScene();
  const { client, audits, operates } = useViewer();
  // It does not follow `latest`: an auditor's every read adds an entry, which would cause another read.
  const [position, setPosition] = useState(latest);
  const [role, setRole] = useState("");
  const at = useSettled(position);
  const [showsReads, setShowsReads] = useState(false);
  const end = Math.ceil(at / (ENTRIES / 2)) * (ENTRIES / 2);
  const roles = useOutline(of.agent).data?.roles.map(({ name }) => name) ?? [];
  const journal = useRead<{ entries: JournalEntry[] }>(`${sessionPath(of)}/journal`, {
    query: { after: Math.max(0, end - SEARCHED), limit: Math.min(end, SEARCHED) },
    keep: true,
  });
  return (
    <div className="stack loose">
      <div className="card">
        <div className="row">
          <label htmlFor="position">
            <strong>Position {position}</strong> <span className="muted">of {latest}</span>
          </label>
          <input
            id="position"
            className="slider"
            type="range"
            min={1}
            max={latest}
            value={position}
            onChange={({ target }) => setPosition(target.valueAsNumber)}
          />
          <Button onClick={() => setPosition(latest)}>Latest</Button>
          {operates && !of.agent.startsWith("_") && <Action {...forkAction(client, of, position)} />}
          {audits && (
            <select aria-label="View as" value={role} onChange={({ target }) => setRole(target.value)}>
              <option value="">View as auditor</option>
              {["model", ...roles, "operator"].map((name) => (
                <option key={name} value={name}>
                  View as {name}
                </option>
              ))}
            </select>
          )}
        </div>
      </div>
      <div className="columns">
        <Section title="Journal" note="Newest first.">
          <label className="check">
            <input type="checkbox" checked={showsReads} onChange={({ target }) => setShowsReads(target.checked)} />
            Show auditors' reads
          </label>
          <Loaded query={journal}>
            {({ entries }) => (
              <>
                <ol className="card plain journal">
                  {entries
                    .filter(({ event }) => showsReads || event.type !== "audit.read")
                    .slice(-ENTRIES)
                    .toReversed()
                    .map((entry) => (
                      <Entry
                        key={entry.seq}
                        entry={entry}
                        chosen={entry.seq === position}
                        choose={() => setPosition(entry.seq)}
                      />
                    ))}
                </ol>
                <Payload entry={entries.find(({ seq }) => seq === position)} />
              </>
            )}
          </Loaded>
        </Section>
        {/* The key drops the old view at once: what one role saw must never stand under another's name. */}
        <Then key={role} at={at} role={role} />
      </div>
    </div>
  );
}

function Entry({
  entry: { seq, at, event, items = [], error },
  chosen,
  choose,
}: {
  entry: JournalEntry;
  chosen: boolean;
  choose(): void;
}): ReactNode {
  const touched = items.filter(({ id }) => id !== "session").map(({ kind, id }) => `${label(kind)} ${id}`);
  return (
    <li>
      <button type="button" aria-current={chosen || undefined} onClick={choose}>
        <span className="muted">{seq}</span>
        <span>
          <strong>{label(event.type)}</strong> {event.sender && `by ${event.sender.sub}`}{" "}
          {error && <Badge state="failed" />}
        </span>
        <span className="muted small">
          <Time at={at} />
        </span>
        <span className="muted small">
          {touched.slice(0, 4).join(", ")}
          {touched.length > 4 && ", …"}
        </span>
      </button>
    </li>
  );
}

function Payload({ entry }: { entry: JournalEntry | undefined }): ReactNode {
  return (
    <>
      {entry?.error && <Notice tone="bad">{entry.error}</Notice>}
      {entry && !isBlank(entry.event.data) && (
        <div className="card">
          <h3>Data of event {entry.seq}</h3>
          <Value value={entry.event.data} />
        </div>
      )}
    </>
  );
}

function Then({ at, role }: { at: number; role: string }): ReactNode {
  const { of } = useScene();
  const view = useRead<SessionView>(sessionPath(of), {
    query: { at, as: role || undefined, limit: ITEMS },
    keep: true,
  });
  // The model's view of an item is bare text, so the auditor's own view names its tool or its speaker.
  const whole = useRead<SessionView>(sessionPath(of), { query: { at, limit: 4 * ITEMS }, enabled: role === "model" });
  const titleFor = (id: string): string | undefined => {
    const item = role === "model" ? whole.data?.items.find((other) => other.id === id) : undefined;
    return item?.kind === "message" ? `Message from ${fieldsOf(item.view).from ?? "the agent"}` : item && titleOf(item);
  };
  return (
    <Loaded query={view}>
      {({ seq, state, items, next, view: facts }) => (
        <Section
          title={`${role ? `What the ${role} saw` : "The session"} at position ${seq}`}
          note={`${state ? `It was ${label(state).toLowerCase()}. ` : ""}Newest first${next ? `, of the last ${ITEMS} items` : ""}.`}
        >
          <SessionFacts view={facts} />
          {items.length === 0 && <Empty icon={History} title="No items to see" />}
          {items.toReversed().map((item) => (
            <Item key={item.id} item={item} title={titleFor(item.id)} />
          ))}
        </Section>
      )}
    </Loaded>
  );
}
