import type { Route } from "../route.ts";

export const workRoutes: readonly Route[] = [];
