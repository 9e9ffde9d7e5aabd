/** React hooks over the client. They need the optional peers `react` and `@xstate/store-react`. */
export { type ListState, useList } from "./use-list.ts";
export { useDraft, useUnsent } from "./use-outbox.ts";
export { type SessionState, useSession } from "./use-session.ts";
