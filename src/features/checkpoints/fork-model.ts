import { EffectError, type Service } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import type { Model } from "../../agent/models/model.ts";

/** Where a fork's state names its model. Like all that starts with `$`, it is in nobody's view. */
export const FORK_MODEL = "$forkModel";

export const forkModelsService: Service<readonly Model[]> = { name: "fork-models" };

/** Lets a fork think with another model than its agent's. */
export function forkModel(models: readonly Model[]): Feature {
  return {
    name: "forkModel",
    beforeTurn: (step) => (step.state as Record<string, unknown>)[FORK_MODEL],
    aroundTurn(turn, next) {
      const name = turn.carried.forkModel;
      if (name === undefined) return next(turn);
      const model = models.find((candidate) => candidate.name === name);
      if (!model) throw new EffectError(`The model "${name}" is no longer among the app's \`forkModels\`.`);
      return next({ ...turn, model }).then((reply) => ({ ...reply, model: model.name }));
    },
  };
}
