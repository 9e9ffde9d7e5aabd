import { figure } from "../results.ts";
import { BUSY, type Findings, LABELS, SYSTEMS } from "./findings.ts";

const WIDTH = 720;
const BAR_LEFT = 160;
const BAR_WIDTH = 480;
const ROW = 26;

/** A bar per system for each kind of work. Each panel has its own scale, which starts at zero. */
export function chart(findings: Findings): string {
  const shapes: string[] = [];
  let y = 4;
  for (const work of ["events", "turns"]) {
    const results = SYSTEMS.flatMap((system) => findings.one(system, work, BUSY) ?? []);
    const fastest = Math.max(...results.map((result) => result.perSecond));
    y += ROW;
    shapes.push(
      `<text x="16" y="${y}" font-size="15" font-weight="600">Durable ${work} per second, ${BUSY} callers</text>`,
    );
    for (const { system, perSecond } of results) {
      y += ROW;
      const width = Math.round((perSecond / fastest) * BAR_WIDTH);
      const fill = system.startsWith("troupe") ? "#2f6fde" : "#9aa4b2";
      shapes.push(
        `<text x="${BAR_LEFT - 10}" y="${y}" text-anchor="end">${LABELS[system]}</text>`,
        `<rect x="${BAR_LEFT}" y="${y - 14}" width="${width}" height="18" rx="2" fill="${fill}"/>`,
        `<text x="${BAR_LEFT + width + 8}" y="${y}">${figure(perSecond)}</text>`,
      );
    }
    y += ROW / 2;
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 8}" viewBox="0 0 ${WIDTH} ${y + 8}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">`,
    "<title>Events and turns per second, by system</title>",
    '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
    ...shapes,
    "</svg>\n",
  ].join("\n");
}
