import type { ReactNode } from "react";
import { Time } from "../parts/basics.tsx";
import { figure, type Tone } from "../words.ts";

export interface Bucket {
  readonly at: number;
  readonly value: number;
}

export function Bars({ title, tone, buckets }: { title: string; tone: Tone; buckets: readonly Bucket[] }): ReactNode {
  const peak = Math.max(0, ...buckets.map(({ value }) => value));
  const total = buckets.reduce((sum, { value }) => sum + value, 0);
  return (
    <figure className="card" data-tone={tone}>
      <figcaption className="row">
        <strong>{title}</strong>
        <span className="muted small push">{peak > 0 ? `Peak ${figure(peak)}` : "None"}</span>
      </figcaption>
      <div
        className="bars"
        role="img"
        aria-label={`${title}: ${figure(total)} in all, at most ${figure(peak)} in one bar`}
      >
        {buckets.map(({ at, value }) => (
          <div
            key={at}
            title={`${new Date(at).toLocaleString()}: ${figure(value)}`}
            style={{ height: `${peak && (100 * value) / peak}%` }}
          />
        ))}
      </div>
      <div className="row muted small">
        {buckets[0] && <Time at={buckets[0].at} />}
        <span className="push">Now</span>
      </div>
    </figure>
  );
}
