import type { Address, Extension } from "../../agent/engine.ts";
import { type BuilderCatalogue, Catalogue } from "./catalogue.ts";
import { DEFINITIONS, definitionSession } from "./definition-session.ts";
import { DefinitionStore, definitionStoreService } from "./definition-store.ts";

/** Lets people with the role `builder` make agents from what is registered here, and from nothing else. */
export function builder(registered: BuilderCatalogue): Extension {
  const catalogue = new Catalogue(registered);
  const announce: Extension["erased"] = (address, runtime) => {
    runtime.use(definitionStoreService)?.forget(address);
    runtime.channel<Address>(DEFINITIONS).publish(address);
  };
  return {
    name: "troupe.builder",
    agents: [catalogue.whole],
    sessions: [definitionSession],
    setUp(runtime, provide) {
      const store = new DefinitionStore(runtime, catalogue);
      store.setting("default");
      provide(definitionStoreService, store);
      runtime.admin.observe({ entry: (address) => void (address.agent === DEFINITIONS && announce(address, runtime)) });
      return runtime.channel<Address>(DEFINITIONS).subscribe((address) => store.forget(address));
    },
    erased: announce,
    define: async (address, runtime) => runtime.use(definitionStoreService)?.define(address),
  };
}
