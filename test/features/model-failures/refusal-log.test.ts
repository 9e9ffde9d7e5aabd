import { defineAgent, defineApp, openaiModel } from "troupe-runtime";
import { strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { developmentService } from "../../../src/agent/models/failure.ts";
import { stage } from "../../support/stage.ts";

test.each([true, false])(
  "with development %s, a refusal is logged, and quoted only in development",
  async (development) => {
    const provider = await strictProvider([{ status: 400, error: { message: "Unknown parameter: temprature." } }]);
    onTestFinished(provider.close);
    const agent = defineAgent({ name: "a", instructions: "Help.", model: openaiModel("m", { baseUrl: provider.url }) });
    const extensions = [{ name: "mode", setUp: (_, provide) => provide(developmentService, development) }];
    const warnings: unknown[] = [];
    const logger = { debug() {}, info() {}, error() {}, warn: (fields: object) => warnings.push(fields) };

    await (await stage(defineApp({ agents: [agent], extensions }), { logger })).as("user").say("Hello.");

    const providerSaid = development ? "Unknown parameter: temprature." : undefined;
    expect(warnings).toMatchObject([{ session: "test", model: "m", reason: "request", providerSaid }]);
  },
);
