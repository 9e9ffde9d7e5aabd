import { STORAGE_FORMAT } from "./store.ts";

export const DEFAULT_SHARDS = 64;

/** What a cluster's store says of itself. The first node to start writes it. */
export interface StoreLayout {
  readonly format: number;
  readonly shards: number;
}

/** Refuses data of a later format, or with another number of shards than `TROUPE_SHARDS` asks for. */
export function checkLayout(server: string, { format, shards }: StoreLayout, wantedShards: number | undefined): void {
  if (format > STORAGE_FORMAT) {
    throw new Error(
      `${server} holds storage format ${format}, and this Troupe reads up to ${STORAGE_FORMAT}. Upgrade it.`,
    );
  }
  if (wantedShards !== undefined && wantedShards !== shards) {
    throw new Error(
      `${server} holds ${shards} shards and TROUPE_SHARDS is ${wantedShards}. The number is fixed at first start.`,
    );
  }
}
