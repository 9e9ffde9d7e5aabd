import type { Grant } from "../actors/commands.ts";
import { idempotencyKeyOf } from "../actors/idempotency-key.ts";
import type { NodeContext } from "../actors/node.ts";
import type { Address } from "../machines/address.ts";
import type { EffectContext } from "../machines/effect.ts";
import type { Gateway } from "../machines/gateway.ts";
import { Reader } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import type { LogCache } from "./log-cache.ts";

/** What effects reach through their worker. */
export interface WorkerServices {
  readonly node: NodeContext;
  readonly gateway: Gateway;
  readonly logs: LogCache;
}

/** All that an effect's functions are given, but for the signal. */
export function contextOf(
  { node, logs, gateway }: WorkerServices,
  { session, uid, loading, effect }: Grant,
  address: Address,
  { stream, restartStream, permit }: Pick<EffectContext, "stream" | "restartStream" | "permit">,
): Omit<EffectContext, "signal"> {
  const idempotencyKey = idempotencyKeyOf(uid, effect);
  let emitted = 0;
  return {
    idempotencyKey,
    attempt: effect.attempt,
    address,
    effect: effect.id,
    item: effect.item,
    seq: effect.seq,
    run: effect.run,
    turn: effect.turn,
    runtime: gateway,
    stream,
    restartStream,
    permit,
    emit: async (type, data) => {
      const { outlet } = node.ports;
      if (outlet) await outlet.emit({ id: `${idempotencyKey}.${emitted++}`, from: address, type, data });
      else node.logger.info({ ...address, type }, "An event was emitted; only a cluster publishes it");
    },
    log: (fromSeq = 1) => {
      const reader = new Reader(node.ports.store, slotOf(session, node.ports.ownership.shards));
      return logs.read(uid, reader, fromSeq - 1, effect.seq, loading);
    },
  };
}
