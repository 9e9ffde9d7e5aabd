import type { Sender } from "../../agent/engine.ts";
import { type Feature, type ToolInvocation, withContext } from "../../agent/feature.ts";
import { artifactItem, maySee } from "./artifact.ts";
import { withArtifacts } from "./for-model.ts";
import { type Artifacts, artifactEvents, artifactHandlers, artifactsIn } from "./storage.ts";

export const artifactsFeature: Feature = {
  name: "artifacts",
  items: [artifactItem],
  events: artifactEvents,
  on: {
    ...artifactHandlers,
    message(step, { data, sender }) {
      // The model may repeat what it is shown, so nobody can attach what they could not download.
      for (const id of (data as { files?: string[] }).files ?? []) {
        const artifact = step.item(artifactItem, id);
        if (!artifact || !(step.caller?.system || maySee(artifact.data, sender as Sender)))
          step.refuse(`This session has no artifact "${id.slice(0, 64)}". Upload it first.`, "invalid_event");
      }
    },
  },
  aroundTool: (call, next) => next(withContext(call, { artifacts: artifactsOf(call) })),
  aroundTurn: (turn, next) =>
    turn.blocks.some(({ files }) => files?.length)
      ? withArtifacts(turn.blocks, turn.context).then((blocks) => next({ ...turn, blocks }))
      : next(turn),
};

function artifactsOf({ context, tool, notes }: ToolInvocation): Artifacts {
  return {
    get: (id) => artifactsIn(context).get(id),
    async put(content, { name, mediaType, visibleTo = tool.visibleTo, showModel }) {
      const artifact = await artifactsIn(context).put(content, { name, mediaType, visibleTo });
      if (showModel) notes.files = [...((notes.files as string[] | undefined) ?? []), artifact.id];
      return artifact;
    },
  };
}
