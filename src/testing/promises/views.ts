/** Promise 5: each participant sees only their view, on every path. */
import { rolesReaching } from "./definitions.ts";
import { describeSession, type History, type Violation } from "./history.ts";

/** Text that only some may read, with the roles that may. `model` stands for the models. Auditors read what any role may. */
export type Secrets = Readonly<Record<string, readonly string[]>>;

export function* checkViews(history: History, secrets: Secrets = {}): Generator<Violation> {
  const messages = history.requests.flatMap(({ event }) =>
    event.type === "message" ? String((event.data as { text?: string } | undefined)?.text) : [],
  );
  for (const { by, session, since, at, text } of history.readings) {
    const roles = session ? rolesReaching(history, by, session, since, at) : by.roles;
    const where = session ? describeSession(session) : "a refusal";
    if (roles.length === 0 && session) {
      const rule = `a person read ${session.parent ? "a child" : "a session"} that they do not reach`;
      yield { promise: 5, rule, detail: `${by.sub} was shown ${where}: ${text.slice(0, 200)}` };
    }
    // A short message could be any word of an operator's view.
    const message = String(roles) === "operator" && messages.find((said) => said.length > 20 && text.includes(said));
    if (message)
      yield { promise: 5, rule: "an operator read a message", detail: `${by.sub} read "${message}" in ${where}.` };
    for (const [secret, readers] of Object.entries(secrets)) {
      const mayRead = roles.some((role) => readers.includes(role) || (role === "auditor" && readers.length > 0));
      if (!mayRead && text.includes(secret))
        yield { promise: 5, rule: "a person read a secret", detail: `${by.sub} read "${secret}" in ${where}.` };
    }
  }
  for (const [secret, readers] of Object.entries(secrets)) {
    for (const session of readers.includes("model") ? [] : history.sessions) {
      if (
        session.turns.some(
          (turn) => turn.instructions.includes(secret) || turn.messages.some(({ text }) => text.includes(secret)),
        )
      )
        yield {
          promise: 5,
          rule: "a model read a secret",
          detail: `The model of ${describeSession(session)} was shown "${secret}".`,
        };
    }
  }
}
