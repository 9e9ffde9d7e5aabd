import type { UseQueryResult } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import type { AgentDocument } from "../../../src/app/builder/document.ts";
import type { DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Dialog, Loaded, Section, Table, Time } from "../parts/basics.tsx";
import { Changes, changesBetween } from "../parts/changes.tsx";
import { save } from "../parts/download.ts";
import { Value } from "../parts/value.tsx";
import { label } from "../words.ts";

export function useVersion(name: string, version: number): UseQueryResult<{ document: AgentDocument }> {
  return useRead(url`/v1/builder/agents/${name}/versions/${version}/document`, { enabled: version > 0, once: true });
}

function Comparison({ name, from, to }: { name: string; from: number; to: number }): ReactNode {
  const [before, after] = [useVersion(name, from), useVersion(name, to)];
  return (
    <Loaded query={{ data: before.data && after.data, error: before.error ?? after.error }}>
      {({ document }) =>
        from === to ? (
          <Value value={document} />
        ) : (
          <Changes
            changes={changesBetween(before.data?.document, document)}
            from={`Version ${from}`}
            to={`Version ${to}`}
          />
        )
      }
    </Loaded>
  );
}

/** Shows one version whole, or its differences from another. */
function ViewButton({ details, version }: { details: DefinitionDetails; version: number }): ReactNode {
  const [other, setOther] = useState<number>();
  return (
    <>
      <Button onClick={() => setOther(version)}>View</Button>
      {other !== undefined && (
        <Dialog title={`Version ${version}`} wide onClose={() => setOther(undefined)}>
          {(close) => (
            <>
              <div className="row">
                <select
                  aria-label="Compare with"
                  value={other}
                  onChange={({ target }) => setOther(Number(target.value))}
                >
                  {details.versions.map((known) => (
                    <option key={known.version} value={known.version}>
                      {known.version === version ? "The whole version" : `Compared with version ${known.version}`}
                    </option>
                  ))}
                </select>
                <span className="push" />
                <Button onClick={close}>Close</Button>
              </div>
              <Comparison name={details.name} from={other} to={version} />
            </>
          )}
        </Dialog>
      )}
    </>
  );
}

export function Versions({ details }: { details: DefinitionDetails }): ReactNode {
  const { name, live, versions, history } = details;
  const { client, operates, builds } = useViewer();
  const route = url`/v1/builder/agents/${name}`;
  async function download(version: number): Promise<void> {
    save((await client.request<{ source: string }>("GET", `${route}/versions/${version}`)).source, `${name}.yaml`);
  }
  return (
    <div className="stack loose">
      {versions.length > 0 && (
        <Table name="Versions" columns={["Version", "Note", "Published by", "Published", ""]}>
          {versions.map(({ version, note, by, at }) => (
            <tr key={version}>
              <td>
                <strong>Version {version}</strong>
                {version === live && (
                  <p>
                    <Badge state="live" />
                  </p>
                )}
              </td>
              <td className="wordy">{note ?? "–"}</td>
              <td>{by}</td>
              <td>
                <Time at={at} />
              </td>
              <td>
                <ViewButton details={details} version={version} />{" "}
                <Action title="Export" run={() => download(version)} />{" "}
                {version !== live && (operates || builds) && (
                  <Action
                    title={version < (live ?? 0) ? "Roll back" : "Make live"}
                    confirm
                    preview={<Comparison name={name} from={live ?? version} to={version} />}
                    description={`New sessions will get version ${version}. Open ones stay on theirs.`}
                    run={() => client.request("POST", `${route}/rollback`, { body: { version } })}
                  />
                )}
              </td>
            </tr>
          ))}
        </Table>
      )}
      <Section title="History">
        <Table name="History" columns={["When", "Who", "What", "Version"]}>
          {[...history.entries()].map(([position, { at, by, action, version }]) => (
            <tr key={position}>
              <td>
                <Time at={at} />
              </td>
              <td>{by}</td>
              <td>{label(action)}</td>
              <td>{version ?? "–"}</td>
            </tr>
          ))}
        </Table>
      </Section>
    </div>
  );
}
