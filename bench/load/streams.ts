import { drive } from "./callers.ts";
import { type Call, Connection } from "./connection.ts";

export interface Watch {
  readonly call: Call;
  readonly onChunk: (text: string) => void;
}

export interface Streams {
  /** Rejects if a stream ends before `close`. It never resolves. */
  readonly broken: Promise<never>;
  close(): void;
}

/** Opens server-sent event streams, spread over the ports, and resolves once each has had its snapshot. */
export async function openStreams(ports: readonly number[], watches: readonly Watch[]): Promise<Streams> {
  const connections: Connection[] = [];
  let fail: (error: unknown) => void;
  const broken = new Promise<never>((_, reject) => {
    fail = reject;
  });
  broken.catch(() => {});
  const open = (index: number): Promise<void> =>
    new Promise((opened, refused) => {
      const { call, onChunk } = watches[index] as Watch;
      const connection = new Connection(ports[index % ports.length] ?? 0);
      connections.push(connection);
      let isOpen = false;
      const read = (text: string): void => {
        if (isOpen) onChunk(text);
        else if (text.includes("snapshot")) {
          isOpen = true;
          opened();
        }
      };
      connection
        .send(call, read)
        .then(({ status, body }) =>
          Promise.reject(new Error(`${call.path} ended with ${status}: ${body.slice(0, 300)}`)),
        )
        .catch((error) => (isOpen ? fail(error) : refused(error)));
    });
  await drive(ports, 64, { operations: watches.length }, (_, index) => open(index));
  return {
    broken,
    close: () => {
      for (const connection of connections) connection.close();
    },
  };
}
