import type { Client } from "troupe-runtime/client";

const START_MS = 60_000;

export function save(content: Blob | string, name: string): void {
  // Under its own type, a page in the file could be opened with the console's origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), START_MS);
}

/** Saves what a route answers. A plain link could not carry the token. */
export async function saveAnswer(client: Client, route: string, name: string): Promise<void> {
  save(await (await client.fetch("GET", route)).blob(), name);
}
