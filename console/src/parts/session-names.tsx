import type { ReactNode } from "react";
import type { Ref } from "../address.ts";
import { Section } from "./basics.tsx";

export const nameOf = ({ agent, session }: Ref): string => `${agent}/${session}`;

export function SessionNames({ title, of }: { title: string; of: readonly (Ref & { reason?: string })[] }): ReactNode {
  return (
    of.length > 0 && (
      <Section title={`${title}: ${of.length}`}>
        <ul className="plain text">
          {of.map((ref) => (
            <li key={nameOf(ref)}>
              {nameOf(ref)} <span className="muted">{ref.reason}</span>
            </li>
          ))}
        </ul>
      </Section>
    )
  );
}
