import type { Address, Extension } from "../../engine.ts";
import { type BuilderCatalogue, Catalogue } from "./catalogue.ts";
import { DEFINITIONS, definitionSession } from "./definition-session.ts";
import { Shelf, shelfService } from "./shelf.ts";

/** Lets people with the role `builder` make agents from what is registered here, and from nothing else. */
export function builder(registered: BuilderCatalogue): Extension {
  const catalogue = new Catalogue(registered);
  const announce: Extension["erased"] = (address, runtime) => {
    runtime.use(shelfService)?.forget(address);
    runtime.ports.bus.publish(DEFINITIONS, address);
  };
  return {
    name: "builder",
    agents: [catalogue.whole],
    sessions: [definitionSession],
    setUp(runtime) {
      const shelf = new Shelf(runtime, catalogue);
      shelf.setting("default");
      runtime.provide(shelfService, shelf);
      runtime.observe({ entry: (address) => void (address.agent === DEFINITIONS && announce(address, runtime)) });
      return runtime.ports.bus.subscribe(DEFINITIONS, (address) => shelf.forget(address as Address));
    },
    erased: announce,
    define: async (address, runtime) => runtime.use(shelfService)?.define(address),
  };
}
