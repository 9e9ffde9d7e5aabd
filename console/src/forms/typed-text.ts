import { useState } from "react";

interface Bound {
  readonly value: unknown;
  onChange(value: unknown): void;
}

interface TypedText extends Pick<Bound, "onChange"> {
  readonly text: string;
  setText(text: string): void;
}

/**
 * The text of an input whose value is read from it, such as "1.50" for 1.5. The text stays as it was typed until the value
 * changes from elsewhere, as it does in a second tab. So a form always sends what it shows.
 */
export function useTypedText({ value, onChange }: Bound, format: (value: unknown) => string): TypedText {
  const given = format(value);
  const [text, setText] = useState(given);
  const [lastGiven, setLastGiven] = useState(given);
  const [lastTyped, setLastTyped] = useState(given);
  if (given !== lastGiven) {
    setLastGiven(given);
    setLastTyped(given);
    if (given !== lastTyped) setText(given);
  }
  return {
    text,
    setText,
    onChange(typed) {
      setLastTyped(format(typed));
      onChange(typed);
    },
  };
}
