/** A web app with its own pages and its own sign-in. Troupe is one route in it. */
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { serve } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { setCookie } from "hono/cookie";
import { csrf } from "hono/csrf";
import { createHandler, defineApp, openaiModel, startRuntime } from "troupe-runtime";
import { claimsAgent } from "./agent.ts";
import { standInModel } from "./stand-in.ts";

const { OPENAI_API_KEY, OPENAI_MODEL = "gpt-5-mini", PORT = "3000", TROUPE_DATA = ".troupe/claims" } = process.env;
const model = OPENAI_API_KEY ? openaiModel(OPENAI_MODEL) : standInModel;
const app = defineApp({ agents: [claimsAgent(model, join(TROUPE_DATA, "ledger.txt"))] });
const runtime = await startRuntime(app, { data: TROUPE_DATA });

// Anybody may be anybody here, so the app listens on loopback only. Put your own sign-in in its place.
const ROLES = new Map([
  ["ann", "customer"],
  ["bob", "adjuster"],
  ["sue", "supervisor"],
]);

const troupe = createHandler(runtime, {
  basePath: "/troupe",
  authenticate(request) {
    const sub = /\bperson=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1] ?? "";
    const role = ROLES.get(sub);
    return role ? { sub, tenant: "default", roles: [role] } : undefined;
  },
});

const site = new Hono()
  .all("/troupe/*", (context) => troupe(context.req.raw))
  .post("/sign-in", csrf(), async (context) => {
    setCookie(context, "person", String((await context.req.parseBody()).person), { httpOnly: true, sameSite: "Lax" });
    return context.redirect("/");
  })
  .use(serveStatic({ root: fileURLToPath(new URL("../../.cache/claims", import.meta.url)) }));

serve({ fetch: site.fetch, hostname: "127.0.0.1", port: Number(PORT) }, ({ port }) =>
  console.log(`The claims desk is at http://127.0.0.1:${port}/`),
);
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => runtime.close().then(() => process.exit()));
