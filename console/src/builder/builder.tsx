import { Blocks, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { TroupeError } from "troupe-runtime/client";
import type { CatalogueView, DefinitionDetails, DefinitionSummary } from "../../../src/app/builder/shapes.ts";
import { url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Empty, Failure, Loaded, Loading, Notice, Table, Time } from "../parts/basics.tsx";
import { Page } from "../parts/page.tsx";
import { fieldsOf } from "../words.ts";
import { Editor } from "./editor.tsx";
import { NAME } from "./form.ts";
import { typedNames } from "./use-edit.ts";

const NAMING: Schema = { type: "object", required: ["name"], properties: { name: NAME } };

const isMissing = (error: Error | null): boolean => error instanceof TroupeError && error.status === 404;

export default function Builder({ name, tab }: { name?: string; tab?: string }): ReactNode {
  const { data: catalogue, error } = useRead<CatalogueView>("/v1/builder/catalogue");
  if (catalogue)
    return name ? (
      <Definition key={name} name={name} tab={tab} catalogue={catalogue} />
    ) : (
      <Definitions catalogue={catalogue} />
    );
  if (!error) return <Loading />;
  return (
    <Page title="Builder">
      {isMissing(error) ? (
        <Empty icon={Blocks} title="The builder is not turned on">
          A developer turns it on by adding <code>builder()</code> to the app, with the models and tools that it may
          use.
        </Empty>
      ) : (
        <Failure error={error} />
      )}
    </Page>
  );
}

function Definitions({ catalogue }: { catalogue: CatalogueView }): ReactNode {
  const open = async (data: unknown): Promise<void> => location.assign(url`#/builder/${String(fieldsOf(data).name)}`);
  const typed = typedNames(useViewer().outbox);
  const controls = catalogue.canEdit && (
    <Action title="New agent" look="primary" icon={<Plus />} schema={NAMING} run={open} />
  );
  return (
    <Page title="Builder" note="Make an agent from a form, try it safely, and publish it." controls={controls}>
      <Loaded query={useRead<{ agents: DefinitionSummary[] }>("/v1/builder/agents", { everyMs: 5_000 })}>
        {({ agents }) =>
          agents.length === 0 ? (
            <Empty icon={Blocks} title="No agents have been built">
              {!catalogue.canEdit && "Making one needs the role builder."}
            </Empty>
          ) : (
            <Table name="Built agents" columns={["Agent", "State", "Changed by", "Changed"]}>
              {agents.map(({ name, description, live, hasDraft, by, at }) => (
                <tr key={name}>
                  <td className="wordy">
                    <a href={url`#/builder/${name}`}>{name}</a>
                    <p className="muted small">{description}</p>
                  </td>
                  <td>
                    {live !== undefined && <Badge state={`Version ${live} is live`} tone="good" />}{" "}
                    {hasDraft && <Badge state="draft" />}
                  </td>
                  <td>{by}</td>
                  <td>
                    <Time at={at} />
                  </td>
                </tr>
              ))}
            </Table>
          )
        }
      </Loaded>
      {typed.map((name) => (
        <Notice key={name} tone="wait">
          This browser has edits of <a href={url`#/builder/${name}`}>{name}</a> that you have not saved.
        </Notice>
      ))}
    </Page>
  );
}

function Definition({ name, tab, catalogue }: { name: string; tab?: string; catalogue: CatalogueView }): ReactNode {
  const { data, error, isFetched } = useRead<DefinitionDetails>(url`/v1/builder/agents/${name}`, { everyMs: 5_000 });
  if (!isFetched) return <Loading />;
  if (!data && error && !isMissing(error))
    return (
      <Page title={name}>
        <Failure error={error} />
      </Page>
    );
  return <Editor name={name} tab={tab} catalogue={catalogue} details={data} />;
}
