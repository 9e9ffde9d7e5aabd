import { Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "../parts/basics.tsx";
import { fieldsOf, label } from "../words.ts";
import { Control } from "./controls.tsx";
import { Faults, FaultsContext, Within } from "./faults.tsx";
import type { ControlProps } from "./inputs.tsx";
import { NameInput, Rename } from "./names.tsx";
import { initial, type Schema, simplified } from "./schema.ts";

/** The inputs for any schema. */
export function Field(props: ControlProps): ReactNode {
  const { schema, nullable } = simplified(props.schema);
  if (!nullable) return <Inputs {...props} schema={schema} />;
  // An empty input stands for null where the field may not be left out.
  const onChange = (value: unknown): void => props.onChange(value ?? (props.required ? null : undefined));
  return <Inputs {...props} schema={schema} required={false} value={props.value ?? undefined} onChange={onChange} />;
}

function Inputs(props: ControlProps): ReactNode {
  const { schema } = props;
  if (schema.const !== undefined) return null;
  if (schema.given) return <Shifting {...props} />;
  if (schema.type === "array" && schema.items) return schema.items.enum ? <Checks {...props} /> : <List {...props} />;
  if (schema.properties) return <Nested {...props} />;
  return schema.type === "object" && fieldsOf(schema.additionalProperties).type ? (
    <Named {...props} />
  ) : (
    <Control {...props} />
  );
}

export function Properties({
  schema,
  value,
  onChange,
}: Pick<ControlProps, "schema" | "value" | "onChange">): ReactNode {
  const fields = fieldsOf(value);
  return Object.entries(schema.properties ?? {}).map(([key, part]) => (
    <Within key={key} name={key}>
      <Field
        title={part.title ?? label(key)}
        schema={part}
        required={schema.required?.includes(key) ?? false}
        value={fields[key]}
        onChange={(changed) => onChange({ ...fields, [key]: changed })}
      />
    </Within>
  ));
}

function Group({ title, schema, bare, children }: ControlProps & { bare?: boolean; children: ReactNode }): ReactNode {
  return (
    <fieldset className={bare ? "stack bare" : "stack"}>
      <legend>{title}</legend>
      {schema.description && <p className="muted small">{schema.description}</p>}
      <Faults withParts={schema.type === "array"} />
      {children}
    </fieldset>
  );
}

/** When the value changes its schema, the fields that the new one lacks are dropped. */
function Shifting(props: ControlProps): ReactNode {
  const schemaFor = (value: unknown): Schema => props.schema.given?.(value) ?? {};
  function change(value: unknown): void {
    const { properties = {} } = schemaFor(value);
    props.onChange(Object.fromEntries(Object.entries(fieldsOf(value)).filter(([key]) => key in properties)));
  }
  return <Field {...props} schema={schemaFor(props.value)} onChange={change} />;
}

/** An optional group stays folded until it is wanted, so that its required fields do not bind. */
function Nested(props: ControlProps): ReactNode {
  const { title, schema, required, value, onChange } = props;
  const inner = (
    <Group {...props}>
      <Properties {...props} />
    </Group>
  );
  if (required) return inner;
  const toggle = { type: "boolean", description: value === undefined ? schema.description : undefined };
  return (
    <>
      <Control
        title={title}
        schema={toggle}
        required={false}
        value={value !== undefined}
        onChange={(on) => onChange(on ? initial(schema) : undefined)}
      />
      {value !== undefined && inner}
    </>
  );
}

function Checks(props: ControlProps): ReactNode {
  const { notes, default: preset } = props.schema;
  const chosen: unknown[] = [props.value ?? preset ?? []].flat();
  // A value that is no longer on offer still shows, so that it can be taken out.
  const choices = [...new Set([...(props.schema.items?.enum ?? []), ...chosen])];
  return (
    <Group {...props} bare>
      <div className={notes ? "choices" : "row"}>
        {choices.length === 0 && <span className="muted">There are none to choose from.</span>}
        {choices.map((choice) => (
          <label className="check" key={String(choice)}>
            <input
              type="checkbox"
              checked={chosen.includes(choice)}
              onChange={({ target }) =>
                props.onChange(target.checked ? [...chosen, choice] : chosen.filter((other) => other !== choice))
              }
            />
            <span>
              {String(choice)} <span className="muted small">{notes?.get(choice)}</span>&ensp;
            </span>
          </label>
        ))}
      </div>
    </Group>
  );
}

function Add({ title, onClick }: { title: string; onClick(): void }): ReactNode {
  return (
    <div>
      <Button aria-label={`Add to ${title}`} onClick={onClick}>
        <Plus /> Add
      </Button>
    </div>
  );
}

function Remove({ title, onClick }: { title: string; onClick(): void }): ReactNode {
  return (
    <div className="push">
      <Button look="quiet" aria-label={`Remove ${title}`} onClick={onClick}>
        <Trash2 /> Remove
      </Button>
    </div>
  );
}

function List(props: ControlProps): ReactNode {
  const { title, schema, value, onChange } = props;
  const parts: unknown[] = Array.isArray(value) ? value : [];
  // Inputs keep text of their own, which must not pass to the next row when one is removed.
  const [removals, setRemovals] = useState(0);
  return (
    <Group {...props}>
      {[...parts.entries()].map(([position, part]) => (
        <div className="stack" key={`${removals}.${position}`}>
          <FaultsContext value={[]}>
            {" "}
            <Field
              title={`${title} ${position + 1}`}
              schema={schema.items ?? {}}
              required
              value={part}
              onChange={(changed) => onChange(parts.with(position, changed))}
            />
          </FaultsContext>{" "}
          <Remove
            title={`${title} ${position + 1}`}
            onClick={() => {
              onChange(parts.toSpliced(position, 1));
              setRemovals(removals + 1);
            }}
          />
        </div>
      ))}
      <Add title={title} onClick={() => onChange([...parts, initial(schema.items ?? {})])} />
    </Group>
  );
}

/** A record whose keys the user chooses. An entry is added as soon as its name is given, so none is left half added. */
function Named(props: ControlProps): ReactNode {
  const { title, value, onChange } = props;
  const schema = props.schema.additionalProperties as Schema;
  const entries = Object.entries(fieldsOf(value));
  const taken = entries.map(([name]) => name);
  const free = props.schema.propertyNames?.enum?.map(String).filter((choice) => !taken.includes(choice));
  const set = (changed: readonly (readonly [string, unknown])[]): void => onChange(Object.fromEntries(changed));
  const add = (name: string): void => set([...entries, [name, initial(schema)]]);
  const rule = props.schema.propertyNames;
  return (
    <Group {...props} bare>
      {[...entries.entries()].map(([position, [name, part]]) => (
        <div className="entry" key={name}>
          <Within name={name}>
            <Field
              title={name}
              schema={schema}
              required
              value={part}
              onChange={(changed) => set(entries.with(position, [name, changed]))}
            />
          </Within>
          <div className="row">
            {!free && (
              <Rename
                name={name}
                rule={rule}
                taken={taken}
                onName={(next) => set(entries.with(position, [next, part]))}
              />
            )}
            <Remove title={name} onClick={() => set(entries.toSpliced(position, 1))} />
          </div>
        </div>
      ))}
      {free ? (
        <div>
          <select aria-label={`New name in ${title}`} value="" onChange={({ target }) => add(target.value)}>
            <option value="">Add…</option>
            {free.map((choice) => (
              <option key={choice}>{choice}</option>
            ))}
          </select>
        </div>
      ) : (
        <NameInput label={`New name in ${title}`} rule={rule} taken={taken} onName={add} />
      )}
    </Group>
  );
}
