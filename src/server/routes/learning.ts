import type { Route } from "../route.ts";

export const learningRoutes: readonly Route[] = [];
