import type { ReactNode } from "react";
import type { AgentOutline } from "../../../src/server/oversight/outline.ts";
import { url } from "../address.ts";
import { useRead } from "../identity/viewer.tsx";
import { Badge, Section, Table } from "../parts/basics.tsx";
import { label } from "../words.ts";
import { Switch, useSwitches } from "./switches.tsx";

const EFFECTS: Readonly<Record<string, string>> = { read: "Reads", idempotent: "Safe to repeat", once: "At most once" };
const REACH = { own: "Their own", all: "All", rule: "By a rule" };

export function Capabilities({ outline: { name: agent, tools, roles } }: { outline: AgentOutline }): ReactNode {
  const switchedOff = useSwitches();
  const listed =
    useRead<{ capabilities: { name: string; on: boolean }[] }>(url`/v1/agents/${agent}/capabilities`, {
      enabled: tools.length > 0,
    }).data?.capabilities ?? [];
  const names = [...new Set([...tools, ...listed].map(({ name }) => name))];
  return (
    <div className="stack loose">
      <Section title="Capabilities" note={names.length > 0 ? "What it can call." : "It has none."}>
        {names.length > 0 && (
          <Table name="Capabilities" columns={["Name", "Effect", "Approved by", "State", ""]}>
            {names.map((capability) => {
              const tool = tools.find(({ name }) => name === capability);
              const off = switchedOff({ agent, capability });
              const removed = listed.some(({ name, on }) => name === capability && !on);
              return (
                <tr key={capability}>
                  <td className="wordy">
                    <strong>{capability}</strong>
                    <p className="muted small">{tool?.description}</p>
                  </td>
                  <td>{tool && (EFFECTS[tool.effect ?? ""] ?? "In the session")}</td>
                  <td>{tool?.approvers.map(label).join(", ") || "–"}</td>
                  <td>
                    <Badge state={off ? "off" : removed ? "removed" : "on"} />
                    {off && (
                      <p className="muted small">
                        by {off.by}
                        {off.reason && `: ${off.reason}`}
                      </p>
                    )}
                  </td>
                  <td>
                    <Switch agent={agent} capability={capability} />
                  </td>
                </tr>
              );
            })}
          </Table>
        )}
      </Section>
      <Section title="Roles">
        <Table name="Roles" columns={["Role", "Sessions they reach", "May start one"]}>
          {roles.map(({ name, sessions, starts }) => (
            <tr key={name}>
              <td>
                <strong>{label(name)}</strong>
              </td>
              <td>{REACH[sessions]}</td>
              <td>{starts ? "Yes" : "No"}</td>
            </tr>
          ))}
        </Table>
      </Section>
    </div>
  );
}
