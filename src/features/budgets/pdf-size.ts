/** Measures a PDF in a thread of its own, because a small file can take any time and memory to read. */
import { hash } from "node:crypto";
import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { LRUCache } from "lru-cache";

const TIMEOUT_MS = 30_000;
const MAX_MEMORY_BYTES = 512 * 1024 * 1024;
const WATCH_EVERY_MS = 50;

export interface PdfSize {
  readonly pages: number;
  readonly textBytes: number;
}

const MEASURE = `
  const { parentPort, workerData: { library, base64 } } = require("node:worker_threads");
  const { extractText, getDocumentProxy } = require(library);
  getDocumentProxy(new Uint8Array(Buffer.from(base64, "base64")), { verbosity: 0, isEvalSupported: false })
    .then(extractText)
    .then(({ totalPages, text }) => parentPort.postMessage({ pages: totalPages, textBytes: Buffer.byteLength(text.join("")) }));
`;

/** Every turn of a session sends its files again. */
const sizes = new LRUCache<string, Promise<PdfSize | undefined>>({ max: 4_096, ttl: 3_600_000 });
let last: Promise<unknown> = Promise.resolve();

/** Undefined for one that is damaged, locked or too costly to read. They are read one at a time. */
export function sizeOfPdf(base64: string): Promise<PdfSize | undefined> {
  const key = hash("sha256", base64);
  const known = sizes.get(key);
  if (known) return known;
  const size = last.then(() => measure(base64)).catch(() => undefined);
  sizes.set(key, size);
  last = size;
  return size;
}

async function measure(base64: string): Promise<PdfSize> {
  const workerData = { library: createRequire(import.meta.url).resolve("unpdf"), base64 };
  const thread = new Worker(MEASURE, { eval: true, workerData, execArgv: [] });
  const giveUp = new AbortController();
  const [maxRss, deadline] = [process.memoryUsage.rss() + MAX_MEMORY_BYTES, performance.now() + TIMEOUT_MS];
  // A thread's `resourceLimits` leave out buffers, which is where a stream is unpacked.
  const watch = setInterval(() => {
    if (process.memoryUsage.rss() > maxRss || performance.now() > deadline) giveUp.abort();
  }, WATCH_EVERY_MS);
  // An error may also come after the answer.
  thread.on("error", () => giveUp.abort()).on("exit", () => giveUp.abort());
  try {
    return (await once(thread, "message", { signal: giveUp.signal }))[0];
  } finally {
    clearInterval(watch);
    await thread.terminate();
  }
}
