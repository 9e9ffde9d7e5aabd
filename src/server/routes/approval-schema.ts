import { z } from "zod";
import { type Route, route, SESSION_PATH, sessionOf } from "../../http/route.ts";
import { notFound } from "../../machines/access.ts";
import { addressFor } from "../../machines/address.ts";
import { itemId, itemNumber } from "../../machines/records.ts";
import { findTool } from "../oversight/tools.ts";

/** The schema is given only to those who may edit the input, since it tells what a tool can do. */
export const approvalSchemaRoute: Route = route({
  method: "GET",
  path: `${SESSION_PATH}/approvals/{item}/schema`,
  summary: "Describe the input of an approval that the caller may edit.",
  access: "token",
  response: z.object({ input: z.record(z.string(), z.unknown()).describe("A JSON Schema.") }),
  async handle({ runtime, caller, params }) {
    const ref = sessionOf(params);
    const number = itemNumber(params.item);
    const page = Number.isNaN(number) ? { limit: 0 } : { before: itemId(number + 1), limit: 1 };
    const approval = (await runtime.view(caller, ref, page)).items.find(({ id }) => id === params.item);
    if (approval?.kind !== "approval" || !approval.can.includes("edit")) throw notFound("item");
    const definition = await runtime.definitionOf(addressFor(caller, ref));
    return { input: findTool(definition, (approval.view as { tool: string }).tool)?.parameters ?? {} };
  },
});
