import { type MouseEvent, type ReactNode, useState } from "react";
import { useDraft, useUnsent } from "troupe-runtime/react";
import { currentPlace } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Dialog, Failure, type Look, Notice } from "../parts/basics.tsx";
import { isDiscarded, isStored, useChange } from "./change.ts";
import { Field, Properties } from "./field.tsx";
import { asksAnything, initial, type Schema, withKnownFields } from "./schema.ts";

export interface ActionProps {
  readonly title: string;
  readonly description?: string;
  readonly look?: Look;
  readonly icon?: ReactNode;
  /** With one, a form asks for the data first. */
  readonly schema?: Schema;
  readonly value?: unknown;
  /** What the form is about, which names its draft. The default is the page, so a form that a page repeats needs it. */
  readonly subject?: string;
  /** Asks before it acts, even with nothing to fill in. */
  readonly confirm?: boolean;
  /** Shown above the form, such as what the action will change. */
  readonly preview?: ReactNode;
  run(data: unknown): Promise<unknown>;
}

/** The server may answer between the two clicks of a double click. */
const isSecondClick = ({ detail }: MouseEvent): boolean => detail > 1;

/** A button for one thing that a person can do, with its form and its refusal. */
export function Action(props: ActionProps): ReactNode {
  const { title, description, look, icon, schema, confirm, run } = props;
  const [asking, setAsking] = useState(false);
  const change = useChange(title, () => run(undefined));
  const asks = confirm || asksAnything(schema);
  return (
    <>
      <Button
        look={look}
        title={description}
        aria-disabled={change.isPending || undefined}
        onClick={(click) => (asks ? setAsking(true) : change.isPending || isSecondClick(click) || change.mutate())}
      >
        {icon}
        {title}
      </Button>
      {!isDiscarded(change.error) && <Failure error={change.error} />}
      {asking && (
        <Dialog title={title} onClose={() => setAsking(false)}>
          {(close) => <Form {...props} onDone={close} onCancel={close} />}
        </Dialog>
      )}
    </>
  );
}

/**
 * What a person typed is in exactly one place: their draft until they send it, then the outbox until the server
 * answers, and their draft again if the server refuses. So a reload can neither lose it nor send it twice.
 */
export function Form(props: ActionProps & { onDone?(): void; onCancel?(): void }): ReactNode {
  const { title, description, schema, preview, run, onDone, onCancel } = props;
  const { outbox } = useViewer();
  const [subject] = useState(() => props.subject ?? currentPlace().path.join("/"));
  const [saved, setDraft] = useDraft<{ value: unknown; base?: string }>(outbox, `form/${subject}/${title}`);
  // A draft is an edit of the value that the form began with, and means nothing for another.
  const base = JSON.stringify(props.value);
  const draft = saved?.base === base ? saved : undefined;
  const [isRestored] = useState(draft !== undefined && base !== undefined);
  const [sent, setSent] = useState(0);
  const change = useChange(title, async ({ value }: { value: unknown }) => {
    setDraft(undefined);
    await run(value).catch((error: unknown) => {
      // Another tab has delivered it, or the person has given it up. Either way, the form must not offer it again.
      if (isDiscarded(error)) return;
      if (!isStored(error)) setDraft({ value, base });
      throw error;
    });
    setSent(sent + 1);
    onDone?.();
  });
  const { value } = (change.isPending ? change.variables : draft) ?? {
    value: props.value ?? (schema && initial(schema)),
  };
  const setValue = (typed: unknown): void => setDraft({ value: typed, base });
  const isStuck = useUnsent(outbox).some(({ state }) => state === "notSent") && change.isPending;
  return (
    <form
      key={sent}
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        if (!change.isPending) change.mutate({ value: withKnownFields(schema, value) });
      }}
    >
      {description && <p className="muted">{description}</p>}
      {preview}
      {isRestored && draft && (
        <Notice tone="wait">
          This is your unsent edit.{" "}
          <Button look="quiet" onClick={() => setDraft(undefined)}>
            Start again
          </Button>
        </Notice>
      )}
      {schema && (
        <fieldset className="bare stack" disabled={isStuck}>
          {schema.properties ? (
            <Properties schema={schema} value={value} onChange={setValue} />
          ) : (
            <Field title={schema.title ?? "Value"} schema={schema} required value={value} onChange={setValue} />
          )}
        </fieldset>
      )}
      {isStuck && (
        <Notice tone="wait">Not sent yet. It is saved, and will be sent once when the server answers.</Notice>
      )}
      <Failure error={change.error} />
      <div className="row">
        <Button
          type="submit"
          look="primary"
          aria-disabled={change.isPending || undefined}
          onClick={(click) => isSecondClick(click) && click.preventDefault()}
        >
          {title}
        </Button>
        {onCancel && (
          <Button
            onClick={() => {
              change.markRead();
              onCancel();
            }}
          >
            Back
          </Button>
        )}
      </div>
    </form>
  );
}
