/** Shows each fault of a form's value at the field that it concerns. */
import { createContext, type ReactNode, use } from "react";

export interface FieldFault {
  /** From the current field down to the faulty one. */
  readonly path: readonly (string | number)[];
  readonly message: string;
}

export const FaultsContext = createContext<readonly FieldFault[]>([]);

/** Gives its children the faults within one field. */
export function Within({ name, children }: { name: string | number; children: ReactNode }): ReactNode {
  const own = use(FaultsContext).flatMap(({ path: [first, ...path], message }) =>
    first === name ? [{ path, message }] : [],
  );
  return <FaultsContext value={own}>{children}</FaultsContext>;
}

/** The faults of the current field. One that has no fields of its own also shows those of its parts. */
export function Faults({ withParts }: { withParts: boolean }): ReactNode {
  const shown = use(FaultsContext).filter(({ path }) => withParts || path.length === 0);
  return [...new Set(shown.map(({ message }) => message))].map((message) => (
    <p key={message} className="fault small text" data-tone="bad">
      {message}
    </p>
  ));
}
