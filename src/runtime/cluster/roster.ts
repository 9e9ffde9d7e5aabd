import { STORAGE_FORMAT } from "../../store/store.ts";

/** What a node says of itself in the lease table. */
export interface Member {
  readonly roles: readonly string[];
  /** Shards go to the nodes with the highest. See `versionOnRoster`. */
  readonly version: number;
  /** Whether it takes shards. */
  readonly hosting: boolean;
  /** False while the other nodes cannot send it requests. */
  readonly reachable: boolean;
  /** Changes with every heartbeat. */
  readonly beat: number;
}

/** A live node, as operators see it. */
export interface ClusterNode extends Omit<Member, "beat"> {
  readonly node: string;
  readonly shards: readonly number[];
}

const NODE = "node:";
const APP_VERSIONS = 1e9;

/** An older node declines sessions of a newer storage format, so the format outranks the app's version. */
export function versionOnRoster(appVersion: number): number {
  return (STORAGE_FORMAT - 1) * APP_VERSIONS + appVersion;
}

export const nodeField = (node: string): string => NODE + node;
export const shardField = (shard: number): string => `shard:${shard}`;

/** One reading of the lease table. A shard whose holder is no longer a member is free. */
export class Roster {
  readonly table: ReadonlyMap<string, string>;
  readonly members = new Map<string, Member>();
  readonly owners: readonly (string | undefined)[];

  constructor(table: ReadonlyMap<string, string>, shards: number) {
    this.table = table;
    for (const [field, value] of table) {
      if (field.startsWith(NODE)) this.members.set(field.slice(NODE.length), JSON.parse(value) as Member);
    }
    this.owners = Array.from({ length: shards }, (_, shard) => {
      const holder = table.get(shardField(shard));
      return holder !== undefined && this.members.has(holder) ? holder : undefined;
    });
  }

  nodes(): ClusterNode[] {
    return [...this.members.keys()].sort().map((node) => {
      const { beat: _, version, ...member } = this.members.get(node) as Member;
      return {
        node,
        ...member,
        version: version % APP_VERSIONS,
        shards: this.owners.flatMap((owner, shard) => (owner === node ? [shard] : [])),
      };
    });
  }

  /** Who should hold each shard: the reachable hosts, if any are, and of those the ones with the newest app. */
  plan(): (string | undefined)[] {
    const hosts = [...this.members].filter(([, member]) => member.hosting);
    const reachable = hosts.filter(([, member]) => member.reachable);
    const able = reachable.length > 0 ? reachable : hosts;
    const newest = Math.max(...able.map(([, member]) => member.version));
    const chosen = able.filter(([, member]) => member.version === newest).map(([node]) => node);
    return balance(this.owners, chosen);
  }
}

/** Spreads the shards so that no node has two more than another, and moves as few as that allows. */
export function balance(owners: readonly (string | undefined)[], nodes: readonly string[]): (string | undefined)[] {
  const held = new Map<string | undefined, number>();
  for (const owner of owners) held.set(owner, (held.get(owner) ?? 0) + 1);
  const fullestFirst = nodes.toSorted((a, b) => (held.get(b) ?? 0) - (held.get(a) ?? 0) || (a < b ? -1 : 1));
  const share = Math.floor(owners.length / nodes.length);
  const room = new Map(fullestFirst.map((node, rank) => [node, share + (rank < owners.length % nodes.length ? 1 : 0)]));
  const kept = owners.map((owner) => {
    const left = owner === undefined ? 0 : (room.get(owner) ?? 0);
    if (owner === undefined || left === 0) return undefined;
    room.set(owner, left - 1);
    return owner;
  });
  const takers = nodes.toSorted().flatMap((node) => Array<string>(room.get(node) ?? 0).fill(node));
  return kept.map((owner) => owner ?? takers.pop());
}
