import { FlaskConical } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import type { AgentDocument } from "../../../src/app/builder/document.ts";
import type { CatalogueView, DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { agentLink, newSessionId, type Ref, url } from "../address.ts";
import { Action, useChange } from "../forms/action.tsx";
import { Properties } from "../forms/field.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Empty, Failure, Notice } from "../parts/basics.tsx";
import { Page, Tabs } from "../parts/page.tsx";
import { SceneContext } from "../session/context.ts";
import { LiveView, useLive } from "../session/live.tsx";
import { fieldsOf } from "../words.ts";
import { partsOf } from "./form.ts";
import { Versions } from "./versions.tsx";

interface Edit {
  readonly document: Partial<AgentDocument>;
  /** The latest version when the edit began. Publishing is refused if a colleague has published since. */
  readonly basedOn: number;
}

/** An edit outlives a refresh or a visit to another page, until it is published or discarded. */
function useEdit(key: string): [Edit | undefined, (edit: Edit | undefined) => void] {
  const [edit, setEdit] = useState(
    () => (JSON.parse(sessionStorage.getItem(key) ?? "null") as Edit | null) ?? undefined,
  );
  function keep(next: Edit | undefined): void {
    setEdit(next);
    if (next) sessionStorage.setItem(key, JSON.stringify(next));
    else sessionStorage.removeItem(key);
  }
  return [edit, keep];
}

export function Editor(props: {
  name: string;
  tab?: string;
  catalogue: CatalogueView;
  details: DefinitionDetails | undefined;
}): ReactNode {
  const { name, catalogue, details } = props;
  const { client, me, oversees } = useViewer();
  const isOpenToMe = oversees || catalogue.roles.some((role) => me.roles.includes(role.name));
  const route = url`/v1/builder/agents/${name}`;
  const [edit, setEdit] = useEdit(url`troupe.edit/${me.tenant}/${me.sub}/${name}`);
  const { document, basedOn } = edit ?? {
    document: (details?.hasDraft ? details.draft : details?.document) ?? { name, model: catalogue.models[0] },
    basedOn: details?.latest ?? 0,
  };
  const [trial, setTrial] = useState<Ref>();
  // Inputs keep text of their own, which must go when the whole document is replaced.
  const [replacements, setReplacements] = useState(0);
  const picker = useRef<HTMLInputElement>(null);

  function replace(next: Edit | undefined): void {
    setEdit(next);
    setReplacements(replacements + 1);
  }
  const trying = useChange(async () => {
    const { agent } = await client.request<{ agent: string }>("PUT", `${route}/draft`, { body: { document } });
    setTrial({ agent, session: newSessionId() });
  });
  const loading = useChange(async (file: File) => {
    const body = { source: await file.text(), file: file.name };
    const checked = await client.request<{ document: AgentDocument }>("POST", "/v1/builder/check", { body });
    replace({ document: { ...checked.document, name }, basedOn });
  });
  async function publish(data: unknown): Promise<void> {
    await client.request("POST", `${route}/versions`, { body: { ...fieldsOf(data), document, basedOn } });
    replace(undefined);
    location.assign(url`#/builder/${name}/versions`);
  }

  const tab = details && props.tab === "versions" ? "versions" : "definition";
  const controls = (
    <>
      {details?.live !== undefined && isOpenToMe && (
        <a className="button" href={agentLink(name)}>
          Open the agent
        </a>
      )}
      {catalogue.canEdit && tab === "definition" && (
        <Action
          title="Publish"
          look="primary"
          description="New sessions get this version at once. Open ones stay on theirs."
          run={publish}
          schema={{ type: "object", properties: { note: { type: "string", description: "What changed." } } }}
        />
      )}
    </>
  );
  const note = (
    <>
      {details?.live === undefined ? "Not published yet." : `Version ${details.live} is live.`}{" "}
      {edit && <Badge state="Edits not published" tone="wait" />}
    </>
  );
  return (
    <Page title={name} above={[["Builder", "#/builder"]]} note={note} controls={controls}>
      <Tabs base={url`#/builder/${name}`} tabs={details ? ["definition", "versions"] : []} current={tab} />
      {details && tab === "versions" ? (
        <Versions details={details} />
      ) : (
        <div className="columns">
          <form
            id="definition"
            onSubmit={(event) => {
              event.preventDefault();
              trying.mutate();
            }}
          >
            <fieldset key={replacements} className="bare stack loose" disabled={!catalogue.canEdit}>
              {partsOf(catalogue, document).map(({ title, schema }) => (
                <section className="card" key={title} aria-label={title}>
                  <h2>{title}</h2>
                  <Properties
                    schema={schema}
                    value={document}
                    onChange={(next) => setEdit({ document: next as Edit["document"], basedOn })}
                  />
                </section>
              ))}
              <Failure error={loading.error} />
              <div className="row">
                <input
                  ref={picker}
                  type="file"
                  accept=".yaml,.yml,.json"
                  hidden
                  onChange={({ target }) => {
                    if (target.files?.[0]) loading.mutate(target.files[0]);
                    target.value = "";
                  }}
                />
                <Button onClick={() => picker.current?.click()}>Load a file</Button>
                {edit && (
                  <Button look="danger" onClick={() => confirm("Discard your edits?") && replace(undefined)}>
                    Discard edits
                  </Button>
                )}
              </div>
            </fieldset>
          </form>
          {catalogue.canEdit ? (
            <section className="card trial" aria-label="Trial">
              <header className="row">
                <h2>Try it</h2>
                <span className="push" />
                <Button type="submit" form="definition" disabled={trying.isPending}>
                  <FlaskConical /> Save and try
                </Button>
              </header>
              <Failure error={trying.error} />
              {trial ? (
                <Trial key={trial.session} of={trial} />
              ) : (
                <Empty icon={FlaskConical} title="Chat with the draft">
                  No tool really runs, and you decide its approvals yourself.
                </Empty>
              )}
            </section>
          ) : (
            <Notice>Changing it needs the role builder.</Notice>
          )}
        </div>
      )}
    </Page>
  );
}

function Trial({ of }: { of: Ref }): ReactNode {
  const { live, scene } = useLive(of);
  return (
    <SceneContext value={scene}>
      <LiveView live={live} />
    </SceneContext>
  );
}
