import type { Route } from "../route.ts";

export const managerRoutes: readonly Route[] = [];
