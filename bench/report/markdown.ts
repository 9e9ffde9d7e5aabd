import { figure } from "../results.ts";

/** Shows a figure that may be missing. */
export type Format = (value: number | undefined) => string;

const format =
  (show: (value: number) => string): Format =>
  (value) =>
    Number.isFinite(value) ? show(value as number) : "–";

export const plain = format(figure);
export const times = format((value) => `${value.toFixed(2)}×`);
export const milliseconds = format((value) => `${figure(value)} ms`);
export const microseconds = format((value) => `${figure(value)} µs`);
export const percent = format((value) => `${Math.round(value * 100)}%`);
export const bytes = format((value) => {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(Math.abs(value)) / 3)));
  return `${figure(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
  return [line(header), line(header.map(() => "---")), ...rows.map(line)].join("\n");
}
