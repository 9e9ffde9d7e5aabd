/** A module hook of Node's. It gives an app that is not installed beside this package the package's own modules. */
import type { ResolveHook } from "node:module";

export const resolve: ResolveHook = (specifier, context, next) => {
  const isOurs = /^troupe-runtime(\/|$)/.test(specifier);
  const isShared = /^(zod|xstate)(\/|$)/.test(specifier) && !context.parentURL?.includes("/node_modules/");
  return next(specifier, isOurs || isShared ? { ...context, parentURL: import.meta.url } : context);
};
