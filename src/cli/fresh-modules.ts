/** A module hook of Node's. Node never forgets a module, so after a change the app's own files get a new address. */
import type { InitializeHook, ResolveHook } from "node:module";

const OURS = new URL("../", import.meta.url).href;
let reloads: Int32Array | undefined;

export const initialize: InitializeHook<Int32Array> = (counter) => {
  reloads = counter;
};

export const resolve: ResolveHook = async (specifier, context, next) => {
  const found = await next(specifier, context);
  const { url } = found;
  if (!reloads || !url.startsWith("file:") || url.startsWith(OURS) || url.includes("/node_modules/")) return found;
  const fresh = new URL(url);
  fresh.searchParams.set("reload", String(Atomics.load(reloads, 0)));
  return { ...found, url: fresh.href };
};
