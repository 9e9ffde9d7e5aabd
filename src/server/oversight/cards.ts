import { readFile } from "node:fs/promises";
import type { Extension } from "../../http/extension.ts";
import type { Service } from "../../machines/gateway.ts";
import { DefinitionError, messageOf } from "../../machines/problem.ts";

export const cardsModule: Service<string> = { name: "console cards" };

/** Gives the console an app's own cards. The file is an ES module for the browser, and anyone can download it. */
export function consoleCards(file: URL | string): Extension {
  return {
    name: "troupe.console-cards",
    async setUp(_, provide) {
      const source = await readFile(file, "utf8").catch((error: unknown) => {
        throw new DefinitionError(`The console's cards cannot be read: ${messageOf(error)}`);
      });
      provide(cardsModule, source);
    },
  };
}
