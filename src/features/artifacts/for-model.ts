/** Turns the artifacts of a turn's blocks into what a provider can take. */

import type { EffectContext } from "../../agent/engine.ts";
import type { ModelFile, ModelMessage } from "../../agent/models/model.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import { type Block, tagged } from "../../agent/transcript.ts";
import type { ArtifactData } from "./artifact.ts";
import { isTextType, MODEL_FILE_TYPES, modelFileType } from "./media-type.ts";
import { findArtifact, readArtifact } from "./storage.ts";

const NOT_AS_STATED = "Its content is not what its type says, so it is not shown.";
const MAX_TEXT_BYTES = 64 * 1024;
/** Providers refuse larger requests, so past this the oldest files are only named. */
const MAX_REQUEST_BYTES = 20 * 1024 * 1024;

/** Adds one message after each block that has artifacts. The same block always gets the same message. */
export async function withArtifacts(blocks: readonly Block[], { runtime, address }: EffectContext): Promise<Block[]> {
  const records = await SessionRecords.open(runtime, address);
  let room = MAX_REQUEST_BYTES;

  async function show(id: string, data: ArtifactData): Promise<{ text: string; file?: ModelFile }> {
    const { name, mediaType, size } = data;
    const say = (text: string): string => tagged("data", { artifact: id, name, type: mediaType }, text);
    const isFile = MODEL_FILE_TYPES.has(mediaType);
    if (size > room || !(isFile || (isTextType(mediaType) && size <= MAX_TEXT_BYTES)))
      return { text: say(`A file of ${size} bytes, whose content is not shown here.`) };
    room -= size;
    const { bytes } = await readArtifact(records, id, data);
    if (!isFile) return { text: say(bytes.includes(0) ? NOT_AS_STATED : new TextDecoder().decode(bytes)) };
    // What a tool or an MCP server stored has not been checked, as an upload has.
    const found = await modelFileType(bytes);
    if (!found) return { text: say(NOT_AS_STATED) };
    return { text: say("Attached."), file: { name, mediaType: found, base64: bytes.toString("base64") } };
  }

  const result: Block[] = [];
  for (const block of blocks.toReversed()) {
    const shown = [];
    for (const id of new Set(block.files)) {
      const data = await findArtifact(records, id);
      if (data) shown.push(await show(id, data));
    }
    const files = shown.flatMap(({ file }) => file ?? []);
    const text = shown.map((part) => part.text).join("\n");
    const message: ModelMessage = { role: "user", text, files: files.length > 0 ? files : undefined };
    result.push(shown.length > 0 ? { ...block, messages: [...block.messages, message] } : block);
  }
  return result.reverse();
}
