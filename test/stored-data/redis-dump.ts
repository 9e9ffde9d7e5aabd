/** Redis keys as the plain commands that make them, which every version of Redis takes. `DUMP` is tied to one. */
import { Redis } from "ioredis";

type Command = [name: string, key: string, ...values: string[]];

export async function dumpKeys(url: string, wanted: (key: string) => boolean): Promise<Command[]> {
  const redis = new Redis(url, { protocol: 2 });
  const commands: Command[] = [];
  for (const key of (await redis.keys("*")).filter(wanted).sort()) {
    const type = await redis.type(key);
    if (type === "string") commands.push(["set", key, (await redis.get(key)) as string]);
    else if (type === "hash") commands.push(["hset", key, ...Object.entries(await redis.hgetall(key)).flat()]);
    else if (type === "zset")
      commands.push(["zadd", key, ...(await redis.zrange(key, 0, "-1", "WITHSCORES")).reverse()]);
    else throw new Error(`The key ${key} is a ${type}, which this dump does not hold.`);
  }
  redis.disconnect();
  return commands;
}

export async function loadKeys(url: string, commands: readonly Command[]): Promise<void> {
  const redis = new Redis(url, { protocol: 2 });
  await Promise.all(commands.map(([name, ...values]) => redis.call(name, ...values)));
  redis.disconnect();
}
