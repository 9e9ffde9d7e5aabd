/** One labelled input, with its hint. */

import { type ReactNode, useId } from "react";
import { Faults } from "./faults.tsx";
import { type ControlProps, inputFor } from "./inputs.tsx";

export function Control(props: ControlProps): ReactNode {
  const { title, schema, required, value, onChange } = props;
  const id = useId();
  const hint = schema.description && (
    <p id={`${id}-hint`} className="muted small">
      {schema.description}
    </p>
  );
  // An unticked box would give an answer that nobody chose.
  if (schema.type === "boolean" && required && schema.default === undefined)
    return <Control {...props} schema={{ ...schema, type: undefined, enum: [true, false] }} />;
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
        <Faults withParts />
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
      <Faults withParts />
    </div>
  );
}
