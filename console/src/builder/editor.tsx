import { FlaskConical } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { CatalogueView, DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { agentLink, newSessionId, type Ref, url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useChange } from "../forms/change.ts";
import { Faults, FaultsContext } from "../forms/faults.tsx";
import { Properties } from "../forms/field.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Failure, Notice } from "../parts/basics.tsx";
import { Changes, changesBetween, placeOf } from "../parts/changes.tsx";
import { Page, Tabs } from "../parts/page.tsx";
import { fieldsOf } from "../words.ts";
import { Conflict } from "./conflict.tsx";
import { faultsOf, useFaults } from "./faults.ts";
import { FileButtons } from "./file-buttons.tsx";
import { partsOf } from "./form.ts";
import { LiveTriggers } from "./live-triggers.tsx";
import { Trial } from "./trial.tsx";
import { type Editing, useEdit } from "./use-edit.ts";
import { Versions } from "./versions.tsx";

interface EditorProps {
  readonly name: string;
  readonly catalogue: CatalogueView;
  readonly details: DefinitionDetails | undefined;
}

const SOURCES = {
  typed: "The form has your edits, which are kept in this browser.",
  saved: "The form has your saved draft.",
};

/** Points from a refusal to the fields that have its faults. */
function worded(error: Error): Error {
  const places = faultsOf(error)?.map(({ path }) =>
    placeOf(path.slice(0, 2).filter((part) => typeof part === "string")),
  );
  if (!places || places.includes("")) return error;
  return new Error(`Correct what is marked in the form, under ${[...new Set(places)].join(", ")}.`);
}

export function Editor(props: EditorProps & { tab?: string }): ReactNode {
  const { name, catalogue, details } = props;
  const { client, me, oversees } = useViewer();
  const editing = useEdit(name, details, { name, model: catalogue.models[0] });
  const [wasRefused, setRefused] = useState(false);
  const tabs = details ? ["definition", "versions", ...(details.triggers.length > 0 ? ["triggers"] : [])] : [];
  const tab = tabs.find((known) => known === props.tab) ?? "definition";

  function refused(error: Error): never {
    setRefused(true);
    throw worded(error);
  }
  async function publish(data: unknown): Promise<void> {
    const body = { ...fieldsOf(data), ...editing.edit };
    await client.request("POST", url`/v1/builder/agents/${name}/versions`, { body }).catch(refused);
    if (editing.finish()) location.assign(url`#/builder/${name}/versions`);
  }

  const isOpenToMe = oversees || catalogue.roles.some((role) => me.roles.includes(role.name));
  const changes = details?.document && changesBetween(details.document, editing.edit.document);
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
          preview={changes && <Changes changes={changes} from={`Version ${details.live}`} to="Yours" />}
          run={publish}
          schema={{ type: "object", properties: { note: { type: "string", description: "What changed." } } }}
        />
      )}
    </>
  );
  const note = (
    <>
      {details?.live === undefined ? "Not published yet." : `Version ${details.live} is live.`}{" "}
      {editing.source !== "none" && tab === "definition" && (
        <>
          {SOURCES[editing.source]} <Badge state="Not published" tone="wait" />
        </>
      )}
    </>
  );
  return (
    <Page title={name} above={[["Builder", "#/builder"]]} note={note} controls={controls}>
      <Tabs base={url`#/builder/${name}`} tabs={tabs} current={tab} />
      {details && tab === "versions" && <Versions details={details} />}
      {details && tab === "triggers" && <LiveTriggers triggers={details.triggers} />}
      {tab === "definition" && <Definition {...props} editing={editing} wasRefused={wasRefused} refused={refused} />}
    </Page>
  );
}

function Definition(
  props: EditorProps & { editing: Editing; wasRefused: boolean; refused(error: Error): never },
): ReactNode {
  const { name, catalogue, details, editing } = props;
  const { edit, source } = editing;
  const { client } = useViewer();
  const route = url`/v1/builder/agents/${name}/draft`;
  const [trial, setTrial] = useState<Ref>();
  const faults = useFaults(edit.document, catalogue.canEdit && (source !== "none" || props.wasRefused));
  const trying = useChange("Save and try", async () => {
    const saving = client.request<{ agent: string; sessionPrefix: string }>("PUT", route, { body: edit });
    const { agent, sessionPrefix } = await saving.catch(props.refused);
    setTrial({ agent, session: sessionPrefix + newSessionId() });
  });
  async function discard(): Promise<void> {
    await client.request("DELETE", route);
    editing.finish();
  }
  const hasMoved = details && (details.latest !== edit.basedOn || (details.live ?? 0) !== edit.basedOnLive);
  return (
    <>
      {hasMoved && <Conflict editing={editing} details={details} />}
      {details && details.otherDrafts.length > 0 && (
        <Notice>Also being edited by {details.otherDrafts.map(({ by }) => by).join(", ")}.</Notice>
      )}
      <div className="columns">
        <div className="stack loose">
          <fieldset key={editing.generation} className="bare stack loose" disabled={!catalogue.canEdit}>
            <FaultsContext value={faults}>
              <Faults withParts={false} />
              {partsOf(catalogue, edit.document).map(({ title, schema }) => (
                <section className="card" key={title} aria-label={title}>
                  <h2>{title}</h2>
                  <Properties
                    schema={schema}
                    value={edit.document}
                    onChange={(next) => editing.change(fieldsOf(next))}
                  />
                </section>
              ))}
            </FaultsContext>
          </fieldset>
          {catalogue.canEdit && (
            <div className="row controls">
              <Action
                title="Save draft"
                run={() => client.request("PUT", route, { body: { ...edit, unfinished: true } })}
              />
              <FileButtons name={name} editing={editing} />
              {source !== "none" && (
                <Action
                  title="Discard edits"
                  look="danger"
                  confirm
                  description="Your saved draft goes too."
                  run={discard}
                />
              )}
            </div>
          )}
        </div>
        {catalogue.canEdit ? (
          <Trial of={trial}>
            <Button disabled={trying.isPending} onClick={() => trying.mutate()}>
              <FlaskConical /> Save and try
            </Button>
            <Failure error={trying.error} />
          </Trial>
        ) : (
          <Notice>Changing it needs the role builder.</Notice>
        )}
      </div>
    </>
  );
}
