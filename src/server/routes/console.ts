import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { Problem } from "../../machines/problem.ts";
import { cardsModule } from "../oversight/cards.ts";
import { describeSignIn, exchange, signInSettings } from "../sign-in.ts";

const consoleSettings = z.object({
  signIn: signInSettings.optional(),
  hostSignsIn: z.boolean().describe("Whether the API is inside a server that has its own sign-in."),
  cards: z.boolean().describe("Whether the app has cards of its own."),
  inspectorUrl: z.string(),
});

export type ConsoleSettings = z.output<typeof consoleSettings>;

export const consoleRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/console/settings",
    summary: "Tell the console how people sign in.",
    access: "public",
    response: consoleSettings,
    handle: async ({ runtime, mountedAt }): Promise<ConsoleSettings> => ({
      signIn: mountedAt === undefined ? await describeSignIn(process.env) : undefined,
      hostSignsIn: mountedAt !== undefined,
      cards: runtime.use(cardsModule) !== undefined,
      inspectorUrl: process.env.TROUPE_INSPECTOR_URL?.trim() || "https://stately.ai/inspect",
    }),
  }),
  route({
    method: "POST",
    path: "/console/token",
    summary: "Pass the console's request for tokens on to the identity provider.",
    access: "public",
    body: "raw",
    maxBodyBytes: 32 * 1024,
    response: z.looseObject({
      access_token: z.string().optional(),
      id_token: z.string().optional(),
      refresh_token: z.string().optional(),
      error: z.string().optional(),
    }),
    handle: ({ body }) => exchange(process.env, new URLSearchParams(body.toString())),
  }),
  route({
    method: "GET",
    path: "/console/cards.js",
    summary: "Download the app's own cards for the console.",
    access: "public",
    response: "text/javascript",
    handle({ runtime }) {
      const source = runtime.use(cardsModule);
      if (source === undefined) throw new Problem("not_found", "This app has no cards of its own.");
      return new Response(source, { headers: { "content-type": "text/javascript; charset=utf-8" } });
    },
  }),
];
