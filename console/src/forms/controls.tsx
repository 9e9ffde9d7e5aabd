/** The inputs for single values. An empty input stands for no value. */
import { type ChangeEvent, type ReactNode, useId, useState } from "react";
import { label } from "../words.ts";
import type { Schema } from "./schema.ts";

export interface ControlProps {
  readonly title: string;
  readonly schema: Schema;
  readonly required: boolean;
  readonly value: unknown;
  onChange(value: unknown): void;
}

type InputProps = ControlProps & { readonly common: { id: string; required: boolean; "aria-describedby": string } };

const LONG_TEXT = /reason|note|text|instruction|rationale|description|comment|task/i;

export function Control(props: ControlProps): ReactNode {
  const { title, schema, required, value, onChange } = props;
  const id = useId();
  const hint = schema.description && (
    <p id={`${id}-hint`} className="muted small">
      {schema.description}
    </p>
  );
  if (schema.type === "boolean") {
    return (
      <div className="field">
        <label className="check">
          <input
            type="checkbox"
            checked={(value ?? schema.default) === true}
            onChange={({ target }) => onChange(target.checked)}
          />
          {title}
        </label>
        {hint}
      </div>
    );
  }
  const Input = inputFor(schema);
  return (
    <div className="field">
      <label htmlFor={id}>
        {title}
        {!required && schema.default === undefined && <span> (optional)</span>}
      </label>
      <Input {...props} common={{ id, required, "aria-describedby": `${id}-hint` }} />
      {hint}
    </div>
  );
}

function inputFor({ type, enum: choices, format, contentEncoding }: Schema): (props: InputProps) => ReactNode {
  if (choices) return Choice;
  if (format === "lines") return Lines;
  if (contentEncoding === "base64") return Upload;
  if (type === "number" || type === "integer") return Amount;
  return type === "string" ? Text : Json;
}

function Text({ title, schema, value, onChange, common }: InputProps): ReactNode {
  const Tag = LONG_TEXT.test(title) ? "textarea" : "input";
  const type = Tag === "input" && ["date", "email"].includes(schema.format ?? "") ? schema.format : undefined;
  return (
    <Tag
      {...common}
      type={type}
      maxLength={schema.maxLength}
      pattern={schema.wholePattern}
      value={String(value ?? "")}
      onChange={({ target }) => onChange(target.value || undefined)}
    />
  );
}

function Lines({ value, onChange, common }: InputProps): ReactNode {
  const [text, setText] = useState(() => [value ?? []].flat().join("\n"));
  function split({ target }: ChangeEvent<HTMLTextAreaElement>): void {
    const lines = target.value.split("\n").flatMap((line) => line.trim() || []);
    setText(target.value);
    onChange(lines.length > 0 ? lines : undefined);
  }
  return <textarea {...common} value={text} onChange={split} />;
}

function Amount({ schema, value, onChange, common }: InputProps): ReactNode {
  return (
    <input
      {...common}
      type="number"
      step={schema.type === "integer" ? 1 : "any"}
      min={schema.minimum}
      max={schema.maximum}
      value={typeof value === "number" ? value : ""}
      onChange={({ target }) => onChange(target.value === "" ? undefined : target.valueAsNumber)}
    />
  );
}

function Choice({ schema, value, onChange, common }: InputProps): ReactNode {
  const choices = schema.enum ?? [];
  const chosen = choices.indexOf(value);
  return (
    <select
      {...common}
      value={chosen < 0 ? "" : chosen}
      onChange={({ target }) => onChange(target.value === "" ? undefined : choices[Number(target.value)])}
    >
      <option value="">Choose…</option>
      {[...choices.entries()].map(([position, choice]) => (
        <option key={position} value={position}>
          {/^[a-z][A-Za-z]*$/.test(String(choice)) ? label(String(choice)) : String(choice)}
        </option>
      ))}
    </select>
  );
}

function Upload({ schema, onChange, common }: InputProps): ReactNode {
  const maxBytes = ((schema.maxLength ?? Number.POSITIVE_INFINITY) * 3) / 4;
  function read({ target }: ChangeEvent<HTMLInputElement>): void {
    const file = target.files?.[0];
    onChange(undefined);
    target.setCustomValidity("");
    if (!file) return;
    if (file.size > maxBytes) {
      target.setCustomValidity(`The file may have at most ${Math.floor(maxBytes / 1000)} kB.`);
      return;
    }
    // Until the bytes are here the form is invalid, so it cannot be sent without them.
    target.setCustomValidity("The file has not been read.");
    const reader = new FileReader();
    reader.onload = () => {
      onChange(String(reader.result).split(",").at(-1));
      target.setCustomValidity("");
    };
    reader.readAsDataURL(file);
  }
  return <input {...common} type="file" accept={schema.contentMediaType} onChange={read} />;
}

/** For what no simpler input can hold. */
function Json({ value, onChange, common }: InputProps): ReactNode {
  const [text, setText] = useState(() => JSON.stringify(value, null, 2) ?? "");
  function parse({ target }: ChangeEvent<HTMLTextAreaElement>): void {
    setText(target.value);
    try {
      onChange(target.value.trim() === "" ? undefined : JSON.parse(target.value));
      target.setCustomValidity("");
    } catch {
      target.setCustomValidity('Write JSON here. Text needs "quotes".');
    }
  }
  return <textarea {...common} placeholder="JSON" spellCheck={false} value={text} onChange={parse} />;
}
