/** The stated limits. Past one, the answer is a quick refusal. */
export const LIMITS = {
  /** Bytes of JSON in one event or one session input. */
  eventBytes: 512 * 1024,
  /** Bytes of JSON in one effect's result. */
  resultBytes: 8 * 1024 * 1024,
  /** Levels of nesting in any stored value. */
  jsonDepth: 64,
  /** Values in a request's JSON. No body of 1 MiB can hold more. */
  jsonValues: 524_288,
  /** Characters in a session id, tenant, subject, topic or idempotency key. */
  nameLength: 256,
  members: 1_000,
  topics: 1_000,
  /** How long a topic remembers an event for new subscribers. */
  topicMemoryMs: 7 * 24 * 3_600_000,
  /** How deep events may raise further events within one step. */
  raiseDepth: 64,
  /** Handlers, actions and transitions in one step. */
  stepTasks: 200_000,
  /** Requests that wait for one session, and messages in its inbox. */
  mailbox: 4_096,
  /** Requests that wait on one node. */
  nodeBacklog: 8_192,
  /** Requests or effects under way on one node, from which it refuses new events while its processor is saturated. */
  crowd: 2_048,
  pageDefault: 100,
  pageMax: 1_000,
} as const;
