import type { Client } from "troupe-runtime/client";

const START_MS = 60_000;

/** Saves what a route answers as a file. A plain link could not carry the token. */
export async function save(client: Client, route: string, name: string): Promise<void> {
  const response = await client.fetch("GET", route);
  // Under its own type, a page in the file could be opened with the console's origin.
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), START_MS);
}
