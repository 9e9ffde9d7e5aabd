import { Graph as Layout, layout } from "@dagrejs/dagre";
import { type ReactNode, useEffect, useId, useMemo, useRef } from "react";
import type { Tone } from "../words.ts";

export interface GraphNode {
  readonly id: string;
  readonly title: string;
  readonly details?: readonly string[];
  readonly tone?: Tone;
  /** Drawn with round ends, as a final state is. */
  readonly round?: boolean;
  /** A frame is drawn around it and the nodes that are `within` it. */
  readonly holds?: boolean;
  readonly within?: string;
}

export interface GraphLink {
  readonly from: string;
  readonly to: string;
  readonly labels?: readonly string[];
}

export interface GraphProps {
  readonly name: string;
  /** Keep its identity between renders: the layout is worked out once for each. */
  readonly graph: { readonly nodes: readonly GraphNode[]; readonly links: readonly GraphLink[] };
  readonly active?: readonly string[];
  /** For a pointer. Offer the same choice in a way that a keyboard can make. */
  onChoose?(id: string): void;
}

interface Point {
  readonly x: number;
  readonly y: number;
}

const LINE_PX = 15;
const CHARACTER_PX = 6.4;
const LINE_CHARACTERS = 40;
/** Below this scale the text is too small to read, so the graph scrolls instead. */
const SMALLEST_SCALE = 0.8;

const shortened = (text: string): string =>
  text.length > LINE_CHARACTERS ? `${text.slice(0, LINE_CHARACTERS - 1)}…` : text;
const widthOf = (lines: readonly string[]): number =>
  Math.max(0, ...lines.map((line) => shortened(line).length)) * CHARACTER_PX;

function arrange({ nodes, links }: GraphProps["graph"]) {
  const drawing = new Layout({ multigraph: true, compound: true });
  drawing.setGraph({ nodesep: 22, ranksep: 36, edgesep: 14, marginx: 20, marginy: 20 });
  const boxes = nodes.map((node) => {
    const details = node.details ?? [];
    const width = Math.max(widthOf([node.title]) * 1.2, widthOf(details)) + 30;
    const box = { width, height: 34 + details.length * LINE_PX, x: 0, y: 0 };
    drawing.setNode(node.id, box);
    return { node, box };
  });
  const frames = nodes
    .filter(({ holds }) => holds)
    .map(({ id }) => ({ id: `frame ${id}`, box: { x: 0, y: 0, width: 0, height: 0 } }));
  for (const { id, box } of frames) drawing.setNode(id, box);
  for (const { id, holds, within } of nodes) {
    if (holds) drawing.setParent(id, `frame ${id}`);
    if (within) drawing.setParent(holds ? `frame ${id}` : id, `frame ${within}`);
  }
  const known = links.filter(({ from, to }) => drawing.hasNode(from) && drawing.hasNode(to));
  const lines = known.map(({ from, to, labels = [] }, position) => {
    const line = {
      width: widthOf(labels),
      height: labels.length * LINE_PX,
      labelpos: "c",
      x: 0,
      y: 0,
      points: [] as Point[],
    };
    drawing.setEdge(from, to, line, String(position));
    return { position, from, labels, line };
  });
  layout(drawing);
  const { width = 0, height = 0 } = drawing.graph() as { width?: number; height?: number };
  return { frames, boxes, lines, width, height };
}

function curve(points: readonly Point[]): string {
  return points
    .map(({ x, y }, at) => {
      const next = points[at + 1];
      if (at === 0 || !next) return `${at === 0 ? "M" : "L"}${x},${y}`;
      return `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
    })
    .join(" ");
}

export default function Graph({ name, graph, active = [], onChoose }: GraphProps): ReactNode {
  const { frames, boxes, lines, width, height } = useMemo(() => arrange(graph), [graph]);
  const arrow = useId();
  const frame = useRef<HTMLDivElement>(null);
  const focus = boxes.findLast(({ node }) => active.includes(node.id))?.box ?? boxes[0]?.box;
  useEffect(() => {
    if (!frame.current || !focus) return;
    const { scrollWidth, scrollHeight, clientWidth, clientHeight } = frame.current;
    frame.current.scrollTo(
      (focus.x / width) * scrollWidth - clientWidth / 2,
      (focus.y / height) * scrollHeight - clientHeight / 2,
    );
  }, [focus, width, height]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll a wide graph
    <div ref={frame} className="graph" tabIndex={0}>
      <svg
        role="img"
        aria-label={name}
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: width, minWidth: width * SMALLEST_SCALE }}
      >
        <marker id={arrow} viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">
          <path d="M0,0 8,4 0,8z" />
        </marker>
        {frames.map(({ id, box }) => (
          <rect
            className="frame"
            key={id}
            x={box.x - box.width / 2}
            y={box.y - box.height / 2}
            width={box.width}
            height={box.height}
            rx={10}
          />
        ))}
        {lines.map(({ position, from, labels, line }) => (
          <g className="link" key={position} data-active={active.includes(from) || undefined}>
            <path d={curve(line.points)} markerEnd={`url(#${arrow})`} />
            {labels.map((text, row) => (
              <text key={text} x={line.x} y={line.y + (row - (labels.length - 1) / 2) * LINE_PX}>
                {shortened(text)}
              </text>
            ))}
          </g>
        ))}
        {boxes.map(({ node, box }) => (
          // biome-ignore lint/a11y/noStaticElementInteractions: see `onChoose`
          <g
            className="node"
            onClick={() => onChoose?.(node.id)}
            key={node.id}
            data-tone={node.tone ?? "plain"}
            data-active={active.includes(node.id) || undefined}
            transform={`translate(${box.x},${box.y - box.height / 2})`}
          >
            <title>{[node.title, ...(node.details ?? [])].join("\n")}</title>
            <rect x={-box.width / 2} width={box.width} height={box.height} rx={node.round ? 17 : 7} />
            <text className="title" y={17}>
              {shortened(node.title)}
            </text>
            {[...(node.details ?? []).entries()].map(([row, text]) => (
              <text className="detail" key={row} y={19 + (row + 1) * LINE_PX}>
                {shortened(text)}
              </text>
            ))}
          </g>
        ))}
      </svg>
    </div>
  );
}
