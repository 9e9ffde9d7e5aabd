import type { ReactNode } from "react";
import type { DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Badge, Section, Table, Time } from "../parts/basics.tsx";
import { save } from "../parts/download.ts";
import { label } from "../words.ts";

export function Versions({ details: { name, live, versions, history } }: { details: DefinitionDetails }): ReactNode {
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
                <strong>Version {version}</strong> {version === live && <Badge state="live" />}
              </td>
              <td className="wordy">{note ?? "–"}</td>
              <td>{by}</td>
              <td>
                <Time at={at} />
              </td>
              <td>
                <Action title="Export" run={() => download(version)} />{" "}
                {version !== live && (operates || builds) && (
                  <Action
                    title={version < (live ?? 0) ? "Roll back" : "Make live"}
                    confirm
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
