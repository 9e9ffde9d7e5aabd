import { DBOS } from "@dbos-inc/dbos-sdk";
import pg from "pg";
import { serve } from "./front.ts";
import { answerFrom, chooseTool, lookUp } from "./work.ts";

const POOL_SIZE = 20;
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: POOL_SIZE });
await pool.query(`
  create table sessions (id text primary key, count int not null);
  create table items (session text, position int, body text not null, primary key (session, position))`);

const APPEND = `
  with raised as (
    insert into sessions values ($1, 1) on conflict (id) do update set count = sessions.count + 1 returning count)
  insert into items select $1, count, $2 from raised returning position`;

/** DBOS has no keyed state, so a session is rows of the application's own, written by one prepared statement. */
async function append(session: string, body: string): Promise<number> {
  const { rows } = await pool.query({ name: "append", text: APPEND, values: [session, body] });
  return rows[0].position;
}

const event = DBOS.registerWorkflow(
  (session: string, text: string) => DBOS.runStep(() => append(session, text), { name: "append" }),
  { name: "event" },
);

const turn = DBOS.registerWorkflow(
  async (session: string, text: string) => {
    const call = await DBOS.runStep(async () => chooseTool(text), { name: "choose" });
    const result = await DBOS.runStep(async () => lookUp(call.query), { name: "tool" });
    // The last model call and the append share a step, which saves DBOS a checkpoint.
    const finish = async (): Promise<string> => {
      const answer = answerFrom(result);
      await append(session, JSON.stringify([text, call, result, answer]));
      return answer;
    };
    return DBOS.runStep(finish, { name: "answer" });
  },
  { name: "turn" },
);

DBOS.setConfig({
  name: "bench",
  systemDatabaseUrl: process.env.DATABASE_URL,
  systemDatabasePoolSize: POOL_SIZE,
  enableOTLP: false,
  runAdminServer: false,
  logLevel: "warn",
});
await DBOS.launch();

serve({
  event: (session, { text }) => event(session, text),
  turn: (session, { text }) => turn(session, text),
  count: async (session) =>
    (await pool.query("select count from sessions where id = $1", [session])).rows[0]?.count ?? 0,
});
