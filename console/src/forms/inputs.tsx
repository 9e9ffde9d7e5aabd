/** The inputs for single values. An empty input stands for no value. */
import { type ChangeEvent, type ClipboardEvent, type ReactNode, useState } from "react";
import { label } from "../words.ts";
import type { Schema } from "./schema.ts";
import { useTypedText } from "./typed-text.ts";

export interface ControlProps {
  readonly title: string;
  readonly schema: Schema;
  readonly required: boolean;
  readonly value: unknown;
  onChange(value: unknown): void;
}

type InputProps = ControlProps & { readonly common: { id: string; required: boolean; "aria-describedby": string } };

const LONG_TEXT = /reason|note|text|instruction|rationale|description|comment|task/i;

export function inputFor({ type, enum: choices, format, contentEncoding }: Schema): (props: InputProps) => ReactNode {
  if (choices) return Choice;
  if (format === "lines") return Lines;
  if (format === "textOrJson") return TextOrJson;
  if (contentEncoding === "base64") return Upload;
  if (type === "number" || type === "integer") return Amount;
  return type === "string" ? Text : Json;
}

function Text({ title, schema, value, onChange, common }: InputProps): ReactNode {
  const text = String(value ?? "");
  // A one-line input drops line breaks, so a text that has had one stays in a text area.
  const [isLong, setLong] = useState(LONG_TEXT.test(title));
  if (!isLong && /[\r\n]/.test(text)) setLong(true);
  // A text that came empty may stay so, unless its schema asks for more.
  const [mayBeEmpty] = useState(value === "" && !schema.minLength);
  const Tag = isLong ? "textarea" : "input";
  function keepLineBreaks(paste: ClipboardEvent<HTMLInputElement & HTMLTextAreaElement>): void {
    const pasted = paste.clipboardData.getData("text");
    if (isLong || !/[\r\n]/.test(pasted.trim())) return;
    paste.preventDefault();
    const { selectionStart, selectionEnd } = paste.currentTarget;
    onChange(text.slice(0, selectionStart ?? 0) + pasted + text.slice(selectionEnd ?? text.length));
  }
  const type = Tag === "input" && ["date", "email"].includes(schema.format ?? "") ? schema.format : undefined;
  return (
    <Tag
      {...common}
      required={common.required && !mayBeEmpty}
      type={type}
      maxLength={schema.maxLength}
      pattern={schema.wholePattern}
      value={text}
      onPaste={keepLineBreaks}
      onChange={({ target }) => onChange(mayBeEmpty ? target.value : target.value || undefined)}
    />
  );
}

function Lines(props: InputProps): ReactNode {
  const { common } = props;
  const { text, setText, onChange } = useTypedText(props, (value) => [value ?? []].flat().join("\n"));
  function split({ target }: ChangeEvent<HTMLTextAreaElement>): void {
    const lines = target.value.split("\n").flatMap((line) => line.trim() || []);
    setText(target.value);
    onChange(lines.length > 0 ? lines : undefined);
  }
  return <textarea {...common} value={text} onChange={split} />;
}

/** Whether JavaScript would read these digits as another number. */
function isRounded(digits: string): boolean {
  const significant = (text: string): string => text.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
  return significant(digits) !== significant(String(Number(digits)));
}

const TOO_MANY_DIGITS = "This number has too many digits to be sent exactly.";

function Amount(props: InputProps): ReactNode {
  const { schema, common } = props;
  const { text, setText, onChange } = useTypedText(props, (value) => (typeof value === "number" ? String(value) : ""));
  function read({ target }: ChangeEvent<HTMLInputElement>): void {
    setText(target.value);
    const isInexact = target.value !== "" && isRounded(target.value);
    target.setCustomValidity(isInexact ? TOO_MANY_DIGITS : "");
    onChange(target.value === "" || isInexact ? undefined : target.valueAsNumber);
  }
  return (
    <input
      {...common}
      type="number"
      step={schema.type === "integer" ? 1 : "any"}
      min={schema.minimum}
      max={schema.maximum}
      value={text}
      onChange={read}
    />
  );
}

/** A lower-case word gets a capital. Any other choice, such as "iPhone", is shown as it is written. */
function choiceLabel(choice: unknown): string {
  if (typeof choice === "boolean") return choice ? "Yes" : "No";
  return /^[a-z]+$/.test(String(choice)) ? label(String(choice)) : String(choice);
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
          {choiceLabel(choice)}
        </option>
      ))}
    </select>
  );
}

function Upload({ schema, value, onChange, common }: InputProps): ReactNode {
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
  const [isFromDraft] = useState(value !== undefined);
  return (
    <>
      <input
        {...common}
        required={common.required && value === undefined}
        type="file"
        accept={schema.contentMediaType}
        onChange={read}
      />
      {isFromDraft && value !== undefined && (
        <p className="muted small">A file is already attached. Choose another to replace it.</p>
      )}
    </>
  );
}

function roundsANumber(json: string): boolean {
  return (json.replace(/"(?:[^"\\]|\\.)*"/g, "").match(/-?\d[\d.]*(?:e[-+]?\d+)?/gi) ?? []).some(isRounded);
}

/** Text that is a JSON object or list is sent as data, and any other text as text. */
function TextOrJson(props: InputProps): ReactNode {
  const { common } = props;
  const { text, setText, onChange } = useTypedText(props, (value) =>
    typeof value === "string" ? value : (JSON.stringify(value) ?? ""),
  );
  function read({ target }: ChangeEvent<HTMLTextAreaElement>): void {
    setText(target.value);
    target.setCustomValidity("");
    if (/^\s*[[{]/.test(target.value)) readJson(target, onChange);
    else onChange(target.value || undefined);
  }
  return <textarea {...common} value={text} onChange={read} />;
}

/** Leaves the input invalid, so that its form cannot be sent, unless its text is JSON that can be read exactly. */
function readJson(input: HTMLTextAreaElement, onChange: (value: unknown) => void): void {
  try {
    const value: unknown = input.value.trim() === "" ? undefined : JSON.parse(input.value);
    const isInexact = roundsANumber(input.value);
    input.setCustomValidity(isInexact ? TOO_MANY_DIGITS : "");
    onChange(isInexact ? undefined : value);
  } catch {
    input.setCustomValidity('Write JSON here. Text needs "quotes".');
  }
}

/** For what no simpler input can hold. */
function Json(props: InputProps): ReactNode {
  const { common } = props;
  const { text, setText, onChange } = useTypedText(props, (value) => JSON.stringify(value, null, 2) ?? "");
  function parse({ target }: ChangeEvent<HTMLTextAreaElement>): void {
    setText(target.value);
    readJson(target, onChange);
  }
  return <textarea {...common} placeholder="JSON" spellCheck={false} value={text} onChange={parse} />;
}
