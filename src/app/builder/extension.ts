import type { Address, Extension } from "../../engine.ts";
import { type BuilderCatalogue, Catalogue } from "./catalogue.ts";
import { DEFINITIONS, definitionSession } from "./definition-session.ts";
import { Shelf, shelfService } from "./shelf.ts";

/** Lets people with the role `builder` make agents from what is registered here, and from nothing else. */
export function builder(registered: BuilderCatalogue): Extension {
  const catalogue = new Catalogue(registered);
  const announce: Extension["erased"] = (address, runtime) => {
    runtime.use(shelfService)?.forget(address);
    runtime.channel<Address>(DEFINITIONS).publish(address);
  };
  return {
    name: "troupe.builder",
    agents: [catalogue.whole],
    sessions: [definitionSession],
    setUp(runtime, provide) {
      const shelf = new Shelf(runtime, catalogue);
      shelf.setting("default");
      provide(shelfService, shelf);
      runtime.admin.observe({ entry: (address) => void (address.agent === DEFINITIONS && announce(address, runtime)) });
      return runtime.channel<Address>(DEFINITIONS).subscribe((address) => shelf.forget(address));
    },
    erased: announce,
    define: async (address, runtime) => runtime.use(shelfService)?.define(address),
  };
}
