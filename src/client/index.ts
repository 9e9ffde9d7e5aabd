/** The client, for browsers and Node. It imports nothing of Node's. */

export type { RequestOptions } from "../http/api-client.ts";
export { path } from "../http/path.ts";
export type { AgentDescription } from "../http/schemas.ts";
export { TroupeError } from "../http/troupe-error.ts";
export type { ItemView, ListEntry, Receipt, SessionSummary, SessionView } from "../machines/gateway.ts";
export type { Caller, JournalEntry } from "../machines/records.ts";
export type { Frame } from "../runtime/frames.ts";
export { type Client, createClient } from "./client.ts";
export type { ClientTools } from "./client-tools.ts";
export type { LiveSession } from "./live.ts";
export type { ConnectionStatus, LiveState, ProvisionalText } from "./live-state.ts";
export type { Outbox, UnsentRequest } from "./outbox.ts";
export type { SendOptions, SessionClient, WatchOptions } from "./session.ts";
export type { ClientOptions } from "./transport.ts";
export type { ItemOf, SessionEvent, TopicEvent, TypesOf, ViewOf } from "./types.ts";
