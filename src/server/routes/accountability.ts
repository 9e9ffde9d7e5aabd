import type { Route } from "../route.ts";

export const accountabilityRoutes: readonly Route[] = [];
