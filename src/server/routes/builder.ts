import { definitionRoutes } from "../../app/builder/routes.ts";
import type { Route } from "../../http/route.ts";
import { agUiRoutes } from "../ag-ui/routes.ts";
import { inspectorRoutes } from "../inspector/routes.ts";

export const builderRoutes: readonly Route[] = [...definitionRoutes, ...inspectorRoutes, ...agUiRoutes];
