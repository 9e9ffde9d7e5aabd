/** Exports as files, for the command line. */
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import type { Address } from "../../machines/address.ts";
import { type Exported, readExport, writeExport } from "./export-format.ts";
import type { ImportReport } from "./import.ts";

/** Small enough that each request is answered well within a proxy's patience. */
const BATCH = { sessions: 100, bytes: 4 * 1024 * 1024 };

/** The file appears only once it has been read back whole, so a failed backup never replaces a good one. */
export async function exportToFile(
  response: Response,
  file: string,
): Promise<{ exported: number; unreadable: Address[] }> {
  const partial = `${file}.${randomUUID()}.partial`;
  const report = { exported: 0, unreadable: [] as Address[] };
  try {
    await writeFile(partial, response.body ?? [], { mode: 0o600, flush: true });
    for await (const exported of readExport(createReadStream(partial))) {
      if ("unreadable" in exported) report.unreadable.push(exported.unreadable);
      else report.exported++;
    }
    await rename(partial, file);
    return report;
  } finally {
    await rm(partial, { force: true });
  }
}

/** Reads the file through before it sends any of it, so that a damaged one imports nothing. */
export async function importFromFile(
  file: string,
  send: (body: Uint8Array) => Promise<ImportReport>,
): Promise<ImportReport> {
  for await (const _ of readExport(createReadStream(file)));
  const total: ImportReport = { imported: 0, present: 0, erased: 0, refused: [] };
  const batch: Exported[] = [];
  const stream = createReadStream(file);
  let sentBytes = 0;
  const flush = async (): Promise<void> => {
    const report = await send(await buffer(writeExport(batch.splice(0))));
    for (const figure of ["imported", "present", "erased"] as const) total[figure] += report[figure];
    total.refused.push(...report.refused);
    sentBytes = stream.bytesRead;
  };
  for await (const exported of readExport(stream)) {
    if (batch.push(exported) === BATCH.sessions || stream.bytesRead - sentBytes > BATCH.bytes) await flush();
  }
  if (batch.length > 0) await flush();
  return total;
}
