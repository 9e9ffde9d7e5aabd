/** Erases what is held of one person. Their name is kept out of drafts and the outbox, where it would stay behind. */

import { type ReactNode, useState } from "react";
import type { Client } from "troupe-runtime/client";
import type { SubjectErasure } from "../../../src/features/subjects/erase.ts";
import type { Ref } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useChange } from "../forms/change.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Failure, Notice, Section } from "../parts/basics.tsx";
import { nameOf, SessionNames } from "../parts/session-names.tsx";
import { counted } from "../words.ts";

interface Request {
  readonly subject: string;
  readonly dryRun: boolean;
  readonly include?: readonly Ref[];
}

const PAGE_MS = 60_000;

/** Each request searches for a few seconds, so a large tenant takes many. */
async function searchAll(client: Client, request: Request): Promise<SubjectErasure & Request> {
  const all: SubjectErasure = { erased: [], undecided: [], blocked: [], kept: [], unreadable: [] };
  let cursor: string | undefined;
  do {
    const options = { body: { ...request, cursor }, signal: AbortSignal.timeout(PAGE_MS) };
    const page = await client.request<SubjectErasure>("POST", "/v1/subjects/erase", options);
    for (const part of ["erased", "undecided", "kept"] as const) all[part].push(...page[part]);
    all.blocked.push(...page.blocked);
    all.unreadable.push(...page.unreadable);
    cursor = page.next;
  } while (cursor !== undefined);
  return { ...all, ...request };
}

export function Erasure(): ReactNode {
  const { client } = useViewer();
  const [subject, setSubject] = useState("");
  const [included, setIncluded] = useState<readonly string[]>([]);
  const search = useChange("The erasure", (request: Request) => searchAll(client, request));
  const found = search.data;
  const include = found?.undecided.filter((ref) => included.includes(nameOf(ref))) ?? [];
  const count = (found?.erased.length ?? 0) + include.length;
  return (
    <div className="stack loose">
      <form
        className="row"
        onSubmit={(event) => {
          event.preventDefault();
          setIncluded([]);
          search.mutate({ subject: subject.trim(), dryRun: true });
        }}
      >
        <input
          aria-label="The person's ID"
          placeholder="The person's ID, as in their token"
          required
          value={subject}
          onChange={({ target }) => setSubject(target.value)}
        />
        <Button type="submit" disabled={search.isPending}>
          {search.isPending ? "Searching…" : "Find what is held"}
        </Button>
      </form>
      <Failure error={search.error} />
      {found && (
        <>
          {count + found.undecided.length + found.blocked.length === 0 && (
            <Notice>Nothing that can be erased is held of {found.subject}.</Notice>
          )}
          <SessionNames title={found.dryRun ? "Would be erased" : "Erased"} of={found.erased} />
          {found.undecided.length > 0 && (
            <Section title="Shared with other people" note="Each stays unless you tick it. Then all of it is erased.">
              {found.undecided.map(nameOf).map((name) => (
                <label className="check" key={name}>
                  <input
                    type="checkbox"
                    disabled={!found.dryRun}
                    checked={included.includes(name)}
                    onChange={({ target }) =>
                      setIncluded(target.checked ? [...included, name] : included.filter((other) => other !== name))
                    }
                  />
                  {name}
                </label>
              ))}
            </Section>
          )}
          <SessionNames title="Cannot be erased now" of={found.blocked} />
          <SessionNames title="Kept as the tenant's own records" of={found.kept} />
          <SessionNames title="Could not be read" of={found.unreadable} />
          {found.dryRun && count > 0 && (
            <div className="row controls">
              <Action
                title="Erase"
                look="danger"
                confirm
                description={`This erases ${counted(count, "session")} of ${found.subject} for good.`}
                run={async () =>
                  search.mutate({
                    subject: found.subject,
                    dryRun: false,
                    include: include.map(({ agent, session }) => ({ agent, session })),
                  })
                }
              />
            </div>
          )}
        </>
      )}
    </div>
  );
}
