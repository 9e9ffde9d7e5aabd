/** The conditions of a search, as they are typed, kept in the link, and sent. */
import type { ReactNode } from "react";
import { label } from "../words.ts";

export interface Attribute {
  readonly name: string;
  readonly type: "text" | "number" | "boolean" | "date";
}

type Condition = readonly [attribute: string, test: string, text: string];

const TESTS: Readonly<Record<Attribute["type"], Readonly<Record<string, string>>>> = {
  text: { is: "is", startsWith: "starts with" },
  number: { gt: "is over", gte: "is at least", lt: "is under", lte: "is at most", is: "is" },
  date: { lt: "is before", gt: "is after" },
  boolean: { true: "is yes", false: "is no" },
};
const INPUT_TYPES = { text: "text", number: "number", date: "datetime-local" };

export function firstCondition(attribute: Attribute | undefined): Condition {
  return [attribute?.name ?? "", Object.keys(TESTS[attribute?.type ?? "text"])[0] ?? "", ""];
}

/** A link can be edited by hand, or name an attribute that this viewer does not see. Such conditions are left out. */
export function conditionsIn(parameter: string, attributes: readonly Attribute[]): Condition[] {
  try {
    return (JSON.parse(parameter) as Condition[]).filter(([name]) => attributes.some((known) => known.name === name));
  } catch {
    return [];
  }
}

export function whereOf(conditions: readonly Condition[], attributes: readonly Attribute[]): Record<string, unknown> {
  const where: Record<string, unknown> = {};
  for (const [name, test, text] of conditions) {
    const type = attributes.find((known) => known.name === name)?.type;
    const value = type === "number" ? Number(text) : type === "date" ? new Date(text) : text;
    if (type === "boolean") where[name] = test === "true";
    else if (text === "") continue;
    else if (test === "is") where[name] = value;
    else where[name] = { ...(typeof where[name] === "object" && where[name]), [test]: value };
  }
  return where;
}

export function ConditionInputs(props: {
  attributes: readonly Attribute[];
  value: Condition;
  onChange(value: Condition): void;
}): ReactNode {
  const { attributes, value, onChange } = props;
  const [name, test, text] = value;
  const named = (wanted: string): Attribute | undefined => attributes.find((known) => known.name === wanted);
  const type = named(name)?.type ?? "text";
  return (
    <>
      <select
        aria-label="Attribute"
        value={name}
        onChange={({ target }) => onChange(firstCondition(named(target.value)))}
      >
        {attributes.map((attribute) => (
          <option key={attribute.name} value={attribute.name}>
            {label(attribute.name)}
          </option>
        ))}
      </select>
      <select aria-label="Test" value={test} onChange={({ target }) => onChange([name, target.value, text])}>
        {Object.entries(TESTS[type]).map(([key, words]) => (
          <option key={key} value={key}>
            {words}
          </option>
        ))}
      </select>
      {type !== "boolean" && (
        <input
          aria-label="Value"
          type={INPUT_TYPES[type]}
          step="any"
          value={text}
          onChange={({ target }) => onChange([name, test, target.value])}
        />
      )}
    </>
  );
}
