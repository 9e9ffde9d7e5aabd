import type { ReactNode } from "react";
import type { NodesReport } from "../../../src/server/oversight/nodes.ts";
import { useRead } from "../identity/viewer.tsx";
import { Badge, Figures, Loaded, Notice, Section, Table } from "../parts/basics.tsx";
import { counted, figure } from "../words.ts";

export function Nodes(): ReactNode {
  return (
    <Loaded query={useRead<NodesReport>("/v1/nodes", { everyMs: 3_000 })}>{(report) => <Report {...report} />}</Loaded>
  );
}

function Report({ answeredBy, shards, nodes, queues, load }: NodesReport): ReactNode {
  const owners = new Map(nodes.flatMap(({ node, shards }) => shards.map((shard) => [shard, node])));
  return (
    <>
      {owners.size < shards && (
        <Notice tone="bad">
          No node holds {counted(shards - owners.size, "shard")}. Their sessions wait until one does.
        </Notice>
      )}
      <Table name="Nodes" columns={["Node", "State", "Roles", "App version", "Shards"]}>
        {nodes.map((node) => (
          <tr key={node.node}>
            <td>
              <strong>{node.node}</strong>
            </td>
            <td>
              <Badge state={node.reachable ? "live" : "unreachable"} tone={node.reachable ? "good" : "bad"} />
            </td>
            <td>{node.roles.join(", ")}</td>
            <td>{node.version ?? "–"}</td>
            <td>{node.shards.length}</td>
          </tr>
        ))}
      </Table>
      <Section
        title={`Load on ${answeredBy}`}
        note="This is the node that answered. Each node's /metrics has its own figures."
      >
        <Figures
          values={{
            "Sessions awake": figure(load.awake),
            "Requests waiting": figure(load.backlog),
            "Effects running": figure(load.running),
            "Open streams": figure(load.watchers),
          }}
        />
      </Section>
      <div className="columns">
        <Section title="Shards" note={`${owners.size} of ${shards} have an owner.`}>
          <ul className="card plain shards">
            {[...Array(shards).keys()].map((shard) => (
              <li key={shard} data-tone={owners.has(shard) ? "good" : "bad"} title={owners.get(shard) ?? "No owner"}>
                {shard}
              </li>
            ))}
          </ul>
        </Section>
        <Section title="Queues" note="One job may carry several effects.">
          <Table name="Queues" columns={["Queue", "Jobs waiting"]}>
            {queues.map(({ name, waitingJobs }) => (
              <tr key={name}>
                <td>{name}</td>
                <td>{waitingJobs ?? "Runs in this process"}</td>
              </tr>
            ))}
          </Table>
        </Section>
      </div>
    </>
  );
}
