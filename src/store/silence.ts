import type { Socket } from "node:net";

const TICK_MS = 250;

/** How long a server may stay silent while it owes a reply, before its connection is given up. */
export const SILENCE_MS = 3000;

/**
 * Calls `giveUp` once a socket has read nothing for as long as `allowanceMs` says, which is undefined while no reply is
 * owed. Time is counted in ticks of the event loop, so a stall of this process is not held against the server.
 */
export function watchSilence(socket: Socket, allowanceMs: () => number | undefined, giveUp: () => void): void {
  let bytesRead = socket.bytesRead;
  let silentMs = 0;
  const timer = setInterval(() => {
    const allowedMs = allowanceMs();
    silentMs = allowedMs !== undefined && socket.bytesRead === bytesRead ? silentMs + TICK_MS : 0;
    bytesRead = socket.bytesRead;
    if (socket.destroyed) clearInterval(timer);
    else if (allowedMs !== undefined && silentMs >= allowedMs) giveUp();
  }, TICK_MS).unref();
}
