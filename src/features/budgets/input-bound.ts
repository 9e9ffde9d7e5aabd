/** The most tokens that a provider could count for a request. */
import type { Model, ModelFile, ModelRequest } from "../../agent/models/model.ts";

/** What a provider may add around the text, per request and per message or tool. */
export const FRAME_TOKENS = 16;
const IMAGE_TOKENS = 8_000;
/** This one model counts an image some thirty times over: 2,833 tokens, and 5,667 for each of up to eight tiles. */
const COSTLY_IMAGES = { model: /gpt-4o-mini/i, tokens: 48_200 };
/** Stands in for the window of a model that names none. */
const LARGE_WINDOW_TOKENS = 1_050_000;

/** No token is shorter than a byte. */
export async function inputBound(model: Model, { instructions, messages, tools }: ModelRequest): Promise<number> {
  let text = FRAME_TOKENS + Buffer.byteLength(instructions);
  let files = 0;
  for (const part of [...tools, ...messages]) {
    text += FRAME_TOKENS + Buffer.byteLength(JSON.stringify({ ...part, files: undefined }));
    if ("files" in part) for (const file of part.files ?? []) files += await fileBound(model, file);
  }
  // A provider refuses what does not fit its window, and bills nothing for it.
  return text + Math.min(files, model.contextWindow ?? LARGE_WINDOW_TOKENS);
}

/** A provider shows the model a PDF's text, and a picture of each page. */
async function fileBound({ name }: Model, { mediaType, base64 }: ModelFile): Promise<number> {
  const image = COSTLY_IMAGES.model.test(name) ? COSTLY_IMAGES.tokens : IMAGE_TOKENS;
  if (mediaType.startsWith("image/")) return image;
  const size = await (await import("./pdf-size.ts")).sizeOfPdf(base64);
  return size ? size.pages * image + size.textBytes : Number.POSITIVE_INFINITY;
}
