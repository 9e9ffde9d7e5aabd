/** The inputs for the names of a record's entries. */
import { Pencil } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "../parts/basics.tsx";
import type { Schema } from "./schema.ts";

interface NameProps {
  /** Its `wholePattern` must match a name, and its `description` says so in words. */
  readonly rule: Schema | undefined;
  readonly taken: readonly string[];
  onName(name: string): void;
}

function faultOf(name: string, { rule, taken }: NameProps): string | undefined {
  if (taken.includes(name)) return "Another entry has this name.";
  return name && rule?.wholePattern && !new RegExp(`^(?:${rule.wholePattern})$`).test(name)
    ? rule.description
    : undefined;
}

/** Checks a name as it is typed, and gives it on Enter or when the focus leaves. */
export function NameInput(props: NameProps & { label: string; renames?: string }): ReactNode {
  const [typed, setTyped] = useState(props.renames ?? "");
  const name = typed.trim() || (props.renames ?? "");
  const fault = faultOf(name, props);
  function give(): void {
    if (name === "" || fault) return;
    props.onName(name);
    setTyped("");
  }
  return (
    <div className="field">
      <input
        aria-label={props.label}
        aria-invalid={fault !== undefined}
        placeholder="Name a new one, and press Enter"
        // biome-ignore lint/a11y/noAutofocus: it takes the place of the button that was just pressed
        autoFocus={props.renames !== undefined}
        value={typed}
        onChange={({ target }) => setTyped(target.value)}
        onBlur={give}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          give();
        }}
      />
      {fault && (
        <p className="fault small" data-tone="bad" role="alert">
          {fault}
        </p>
      )}
    </div>
  );
}

export function Rename({ name, rule, taken, onName }: NameProps & { name: string }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  function rename(next: string): void {
    setOpen(false);
    onName(next);
  }
  const others = taken.filter((other) => other !== name);
  return isOpen ? (
    <NameInput label={`New name of ${name}`} renames={name} rule={rule} taken={others} onName={rename} />
  ) : (
    <Button look="quiet" aria-label={`Rename ${name}`} onClick={() => setOpen(true)}>
      <Pencil /> Rename
    </Button>
  );
}
