import type { Call, Connection } from "../load/connection.ts";
import type { Session } from "../load/users.ts";
import type { Part } from "../machine/usage.ts";

export const TROUPE_MODES = ["troupe-embedded", "troupe-cluster", "troupe-cluster-split", "troupe-postgres"] as const;
export const PEERS = ["restate", "langgraph", "dbos"] as const;
export const CHAT_PEERS = ["relay", "ai-sdk", "mastra"] as const;
export type ChatPeer = (typeof CHAT_PEERS)[number];
export type TroupeMode = (typeof TROUPE_MODES)[number];
export type SystemName = TroupeMode | (typeof PEERS)[number] | ChatPeer;

/** The two kinds of work that every system does. */
export type Work = "events" | "turns";

/** A running system with an empty store. */
export interface System {
  readonly name: SystemName;
  /** Versions of what is measured, and what is on disk when it answers. */
  readonly setup: string;
  readonly ports: readonly number[];
  readonly parts: readonly Part[];
  /** The request for one event or one turn. A turn's reply holds the model's answer. */
  call(work: Work, session: Session, text: string): Call;
  /** How many events or turns the session has stored. */
  count(connection: Connection, work: Work, session: Session): Promise<number>;
  /** The size of the store, if it can be told while the system runs. */
  storedBytes?(): Promise<number | undefined>;
  stop(): Promise<void>;
}
