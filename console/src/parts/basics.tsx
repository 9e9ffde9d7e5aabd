import type { LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef } from "react";
import { TroupeError } from "troupe-runtime/client";
import { label, type Tone, toneOf } from "../words.ts";

export type Look = "primary" | "danger" | "quiet";

export function Button({ look, ...props }: ComponentProps<"button"> & { look?: Look }): ReactNode {
  return <button type="button" className={`button ${look ?? ""}`} {...props} />;
}

export function Badge({ state, tone = toneOf(state) }: { state: string; tone?: Tone }): ReactNode {
  return (
    <span className="badge" data-tone={tone}>
      {label(state)}
    </span>
  );
}

/** What has no chart is `done` from its start, which tells a reader nothing. */
export function State({ of: { state } }: { of: { state: string } }): ReactNode {
  return state !== "done" && <Badge state={state} />;
}

export function Notice({ tone = "plain", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return (
    <div className="notice" data-tone={tone}>
      {children}
    </div>
  );
}

export function Failure({ error }: { error: Error | null | undefined }): ReactNode {
  return (
    error && (
      <p className="notice text" data-tone="bad" role="alert">
        {error.message}
      </p>
    )
  );
}

export function Empty(props: { icon: LucideIcon; title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <props.icon />
      <strong>{props.title}</strong>
      <p>{props.children}</p>
    </div>
  );
}

export function Loading(): ReactNode {
  return (
    <p className="loading" role="status">
      Loading…
    </p>
  );
}

/** Shows a request's data. What was loaded before stays in view when a later refresh fails. */
export function Loaded<T>(props: {
  query: { data: T | undefined; error: Error | null };
  children(data: T): ReactNode;
}): ReactNode {
  const { error } = props.query;
  // What was read earlier outlasts a lost connection, but not its erasure or the loss of access to it.
  const data = error instanceof TroupeError && [403, 404].includes(error.status) ? undefined : props.query.data;
  return (
    <>
      <Failure error={error} />
      {data === undefined ? !error && <Loading /> : props.children(data)}
    </>
  );
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function Time({ at }: { at: number }): ReactNode {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return String(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      {(isToday ? clock : calendar).format(date)}
    </time>
  );
}

export function Table(props: { name: string; columns: readonly string[]; children: ReactNode }): ReactNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll a wide table
    <div className="table" tabIndex={0}>
      <table aria-label={props.name}>
        <thead>
          <tr>
            {props.columns.map((column) => (
              <th key={column}>{column || <span className="unseen">Controls</span>}</th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}

export function Figures({ values }: { values: Readonly<Record<string, ReactNode>> }): ReactNode {
  return (
    <dl className="figures">
      {Object.entries(values).map(([name, value]) => (
        <div className="card" key={name}>
          <dt className="muted small">{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Section(props: { title: string; note?: string; children: ReactNode }): ReactNode {
  return (
    <section className="stack">
      <div>
        <h2>{props.title}</h2>
        <p className="muted">{props.note}</p>
      </div>
      {props.children}
    </section>
  );
}

/** It is open for as long as it is rendered. `children` gets the way to close it that gives the focus back. */
export function Dialog(props: {
  title: string;
  wide?: boolean;
  onClose(): void;
  children(close: () => void): ReactNode;
}): ReactNode {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => element.current?.showModal(), []);
  return (
    <dialog
      ref={element}
      className={props.wide ? "wide" : undefined}
      aria-labelledby={id}
      onClose={({ target }) => target === element.current && props.onClose()}
    >
      <div className="stack">
        <h2 id={id}>{props.title}</h2>
        {props.children(() => element.current?.close())}
      </div>
    </dialog>
  );
}
