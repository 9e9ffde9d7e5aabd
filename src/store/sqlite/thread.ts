/** The thread that holds the database, so that neither a query nor an fsync stops the sessions. */
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { type FlatWrite, SqliteFile } from "./file.ts";

export type Query = { [Name in "load" | "read" | "due" | "scan"]: [Name, ...Parameters<SqliteFile[Name]>] }[
  | "load"
  | "read"
  | "due"
  | "scan"];
export type Request = { readonly queries: Query[] } | { readonly writes: FlatWrite[] } | { readonly close: true };
/** Each request gets one, in order. Opening the file counts as the first. */
export interface Response {
  readonly results: unknown[];
  readonly error?: string;
}

const WRITES_PER_TRANSACTION = 4_096;
const port = parentPort as MessagePort;

function respond(work: () => unknown[]): void {
  try {
    port.postMessage({ results: work() });
  } catch (error) {
    port.postMessage({ results: [], error: (error as Error).message });
  }
}

function serve(file: SqliteFile, first: Request): void {
  let request: Request | undefined = first;
  while (request && "writes" in request) {
    // Commits that queued up behind the last fsync share the next one.
    const groups: FlatWrite[][] = [];
    for (let count = 0; request && "writes" in request && count < WRITES_PER_TRANSACTION; ) {
      groups.push(request.writes);
      count += request.writes.length;
      request = receiveMessageOnPort(port)?.message;
    }
    let error: string | undefined;
    const verdicts = file.commit(groups.flat(), (thrown) => {
      error = (thrown as Error).message;
    });
    for (const { length } of groups) port.postMessage({ results: verdicts.splice(0, length), error });
  }
  if (request && "queries" in request) {
    const { queries } = request;
    respond(() => queries.map(([name, ...parameters]) => Reflect.apply(file[name], file, parameters)));
  } else if (request) {
    respond(() => [file.close()]);
    port.close();
  }
}

respond(() => {
  const file = new SqliteFile(workerData as string);
  port.on("message", (request: Request) => serve(file, request));
  return [];
});
