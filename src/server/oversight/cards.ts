import { readFile } from "node:fs/promises";
import type { Service } from "../../machines/gateway.ts";
import { DefinitionError, messageOf } from "../../machines/problem.ts";
import type { Extension } from "../../runtime/app.ts";

export const cardsModule: Service<string> = { name: "console cards" };

/** Gives the console an app's own cards. The file is an ES module for the browser, and anyone can download it. */
export function consoleCards(file: URL | string): Extension {
  return {
    name: cardsModule.name,
    async setUp(runtime) {
      const source = await readFile(file, "utf8").catch((error: unknown) => {
        throw new DefinitionError(`The console's cards cannot be read: ${messageOf(error)}`);
      });
      runtime.provide(cardsModule, source);
    },
  };
}
