import type { Route } from "../route.ts";

export const builderRoutes: readonly Route[] = [];
