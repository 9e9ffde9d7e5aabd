import { type Call, type Connection, succeed } from "../load/connection.ts";
import type { Session } from "../load/users.ts";
import { expectedAnswer } from "../peers/work.ts";
import type { System } from "./system.ts";

export interface View {
  readonly view?: Readonly<Record<string, number>>;
  readonly items: readonly {
    readonly id: string;
    readonly kind: string;
    readonly state: string;
    readonly view: unknown;
  }[];
  readonly next?: string;
}

export const pathOf = (agent: string, { id }: Session): string => `/v1/agents/${agent}/sessions/${id}`;

export const eventCall = (agent: string, session: Session, event: object): Call => ({
  method: "POST",
  path: `${pathOf(agent, session)}/events`,
  token: session.token,
  body: JSON.stringify(event),
});

/** Answered once the agent has nothing left to do, with its last item. */
export const messageCall = (agent: string, session: Session, text: string): Call => ({
  method: "POST",
  path: `${pathOf(agent, session)}/events?wait=settled&limit=1`,
  token: session.token,
  body: `{"type":"message","data":{"text":"${text}"}}`,
});

export const viewOf = async (connection: Connection, agent: string, session: Session, query = ""): Promise<View> =>
  JSON.parse(
    await succeed(connection, { method: "GET", path: `${pathOf(agent, session)}${query}`, token: session.token }),
  );

async function countAnswers(connection: Connection, session: Session): Promise<number> {
  let answers = 0;
  let before = "";
  do {
    const { items, next } = await viewOf(connection, "assistant", session, `?limit=1000${before}`);
    answers += items.filter((item) => JSON.stringify(item.view).includes(expectedAnswer(""))).length;
    before = next ? `&before=${next}` : "";
  } while (before);
  return answers;
}

export const protocol: Pick<System, "call" | "count"> = {
  call: (work, session, text) =>
    work === "turns"
      ? messageCall("assistant", session, text)
      : {
          method: "POST",
          path: `${pathOf("counter", session)}/events`,
          token: session.token,
          body: `{"type":"append","data":{"text":"${text}"}}`,
        },
  count: async (connection, work, session) =>
    work === "turns"
      ? countAnswers(connection, session)
      : ((await viewOf(connection, "counter", session, "?limit=1")).view?.count ?? 0),
};
