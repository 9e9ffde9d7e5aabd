import type { ModelRequest, Notification } from "troupe-runtime";
import type { Stage } from "troupe-runtime/testing";

export const lastOf = ({ messages }: ModelRequest): string => messages.at(-1)?.text ?? "";
export const textOf = ({ messages }: ModelRequest): string => messages.map(({ text }) => text).join("\n");
export const hasResults = ({ messages }: ModelRequest): boolean => messages.some(({ role }) => role === "tool");
export const toolsOf = ({ tools }: ModelRequest): string[] => tools.map(({ name }) => name);
export const call = (name: string, input: unknown = {}) => ({ calls: [{ name, input }] });

export const operator = { sub: "olga", roles: ["operator"], tenant: "default" };

export async function sessionsOf(s: Pick<Stage, "runtime">, agent: string) {
  return (await s.runtime.sessions(operator, agent)).sessions;
}

export async function statesOf(s: Pick<Stage, "runtime">, agent: string): Promise<string[]> {
  return (await sessionsOf(s, agent)).map(({ state }) => state).sort();
}

/** A `notify` function that keeps what it is sent. */
export function mailbox() {
  const sent: Notification[] = [];
  return { sent, types: () => sent.map(({ type }) => type), notify: (one: Notification) => void sent.push(one) };
}
