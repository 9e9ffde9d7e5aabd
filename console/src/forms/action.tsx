import { useMutation, useQueryClient } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { Button, Dialog, Failure, type Look } from "../parts/basics.tsx";
import { Field, Properties } from "./field.tsx";
import { asksAnything, initial, type Schema } from "./schema.ts";

export interface ActionProps {
  readonly title: string;
  readonly description?: string;
  readonly look?: Look;
  readonly icon?: ReactNode;
  /** With one, a form asks for the data first. */
  readonly schema?: Schema;
  readonly value?: unknown;
  /** Asks before it acts, even with nothing to fill in. */
  readonly confirm?: boolean;
  run(data: unknown): Promise<unknown>;
}

/** Runs a change, and then reloads whatever the page shows: a refusal too means that the page was out of date. */
export function useChange<Input = void, Output = unknown>(run: (input: Input) => Promise<Output>) {
  const queries = useQueryClient();
  return useMutation({ mutationFn: run, onSettled: () => void queries.invalidateQueries() });
}

/** A button for one thing that a person can do, with its form and its refusal. */
export function Action(props: ActionProps): ReactNode {
  const { title, description, look, icon, schema, confirm, run } = props;
  const [asking, setAsking] = useState(false);
  const change = useChange(() => run(undefined));
  const asks = confirm || asksAnything(schema);
  return (
    <>
      <Button
        look={look}
        title={description}
        disabled={change.isPending}
        onClick={() => (asks ? setAsking(true) : change.mutate())}
      >
        {icon}
        {title}
      </Button>
      <Failure error={change.error} />
      {asking && (
        <Dialog title={title} onClose={() => setAsking(false)}>
          {(close) => <Form {...props} onDone={close} onCancel={close} />}
        </Dialog>
      )}
    </>
  );
}

export function Form(props: ActionProps & { onDone?(): void; onCancel?(): void }): ReactNode {
  const { title, description, schema, run, onDone, onCancel } = props;
  const blank = (): unknown => props.value ?? (schema && initial(schema));
  const [value, setValue] = useState(blank);
  const [sent, setSent] = useState(0);
  const change = useChange(async () => {
    await run(value);
    setValue(blank);
    setSent(sent + 1);
    onDone?.();
  });
  return (
    <form
      key={sent}
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        change.mutate();
      }}
    >
      {description && <p className="muted">{description}</p>}
      {schema?.properties ? (
        <Properties schema={schema} value={value} onChange={setValue} />
      ) : (
        schema && <Field title={schema.title ?? "Value"} schema={schema} required value={value} onChange={setValue} />
      )}
      <Failure error={change.error} />
      <div className="row">
        <Button type="submit" look="primary" disabled={change.isPending}>
          {title}
        </Button>
        {onCancel && <Button onClick={onCancel}>Back</Button>}
      </div>
    </form>
  );
}
