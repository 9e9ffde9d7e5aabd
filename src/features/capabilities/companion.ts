import { shortDigest } from "../../agent/engine.ts";

const MAX_NAME = 64;

/** Names the runtime's own session definition that keeps one kind of thing for one agent. */
export function companionName(kind: string, agent: string): string {
  const name = `_${kind}-${agent}`;
  return name.length <= MAX_NAME ? name : `${name.slice(0, MAX_NAME - 9)}-${shortDigest(agent, 8)}`;
}
