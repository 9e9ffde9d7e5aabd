import { type ReactNode, useMemo, useState } from "react";
import type { ItemView } from "troupe-runtime/client";
import type { Explanation, Fact } from "../../../src/features/facts/fact.ts";
import { url } from "../address.ts";
import { Graph } from "../graphs/statechart.tsx";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Dialog, Loaded, Notice } from "../parts/basics.tsx";
import { Value } from "../parts/value.tsx";
import { fieldsOf, label, type Tone } from "../words.ts";
import { useScene } from "./context.ts";

const FACTS = 25;
const VOUCHERS: Readonly<Record<Fact["fact"], { name: string; tone: Tone }>> = {
  runtime: { name: "Recorded by the runtime", tone: "plain" },
  judgement: { name: "Judged by the agent", tone: "wait" },
  world: { name: "Reported by the world", tone: "good" },
};

/** Opens the facts that led to an item, and those that followed from it. */
export function Why({ item }: { item: ItemView }): ReactNode {
  const { of } = useScene();
  const [open, setOpen] = useState(false);
  if (!useViewer().oversees || of.agent.startsWith("_")) return null;
  return (
    <>
      <Button look="quiet" onClick={() => setOpen(true)}>
        Why?
      </Button>
      {open && (
        <Dialog title="Fact chain" wide onClose={() => setOpen(false)}>
          {(close) => <Chain start={url`${of.agent}/${of.session}/${item.id}`} close={close} />}
        </Dialog>
      )}
    </>
  );
}

function Chain({ start, close }: { start: string; close(): void }): ReactNode {
  const [id, setId] = useState(start);
  const explanation = useRead<Explanation>("/v1/explain", { query: { id, limit: FACTS } });
  return (
    <>
      <div className="row">
        {Object.values(VOUCHERS).map(({ name, tone }) => (
          <Badge key={name} state={name} tone={tone} />
        ))}
        <span className="push" />
        <Button onClick={close}>Close</Button>
      </div>
      <Loaded query={explanation}>{(found) => <Facts key={found.id} explanation={found} explain={setId} />}</Loaded>
    </>
  );
}

function describe({ id, kind, detail }: Fact): { title: string; details: string[] } {
  const { tool, name, kind: itemKind, state, from, trigger, source, decision } = fieldsOf(detail);
  const details = [tool ?? name ?? trigger ?? source, state ?? decision ?? from].filter(
    (part) => typeof part === "string",
  );
  const local = id.slice(id.lastIndexOf("/") + 1).replace(/:.*|\.reasoning$/, "");
  const title = label(typeof itemKind === "string" ? itemKind : kind);
  return {
    title: local === kind ? title : `${title} ${local}`,
    details: details.length > 0 ? [details.join(" · ")] : [],
  };
}

function Facts({ explanation, explain }: { explanation: Explanation; explain(id: string): void }): ReactNode {
  const { id, facts, links, more, missing } = explanation;
  const [chosen, setChosen] = useState(id);
  const graph = useMemo(
    () => ({
      nodes: facts.map((fact) => ({ id: fact.id, tone: VOUCHERS[fact.fact].tone, ...describe(fact) })),
      links: links.map(({ cause, effect }) => ({ from: cause, to: effect })),
    }),
    [facts, links],
  );
  const fact = facts.find((other) => other.id === chosen);
  return (
    <div className="chain">
      <Graph
        name="The facts, with an arrow from each cause to its effect"
        graph={graph}
        active={[chosen]}
        onChoose={setChosen}
      />
      <div className="stack">
        <select aria-label="Fact" value={chosen} onChange={({ target }) => setChosen(target.value)}>
          {graph.nodes.map((node) => (
            <option key={node.id} value={node.id}>
              {[node.title, ...node.details].join(": ")}
            </option>
          ))}
        </select>
        {fact && <Value value={{ id: fact.id, at: fact.at, ...fact.detail, ...fact.content }} />}
        {chosen !== id && <Button onClick={() => explain(chosen)}>Explain this one</Button>}
        {more.length > 0 && <Notice>The chain goes on. Explain a fact at its edge to follow it.</Notice>}
        {missing.length > 0 && <Notice tone="wait">Some facts are gone, as after an erasure.</Notice>}
      </div>
    </div>
  );
}
