import { readFile, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import type { Artifact } from "./artifact.ts";

export const artifactCommands: readonly CliCommand[] = [
  command({
    usage: "upload <agent> <session> <file>",
    summary: "Store a file as an artifact of a session.",
    options: { "--type <mediaType>": "The default follows from the file's name." },
    role: "starter",
    async run({ args: { agent, session, file }, options: { type }, print, connect }) {
      const { default: mime } = await import("mime");
      const artifact = await (await connect()).request<Artifact>(
        "POST",
        path`/v1/agents/${agent}/sessions/${session}/artifacts`,
        {
          query: { name: basename(file) },
          headers: { "content-type": type ?? mime.getType(file) ?? "application/octet-stream" },
          body: await readFile(file),
        },
      );
      print(artifact, `Stored as ${artifact.id}.`);
    },
  }),
  command({
    usage: "download <agent> <session> <artifact> <file>",
    summary: "Write an artifact to a new file.",
    role: "auditor",
    async run({ args: { agent, session, artifact, file }, print, connect }) {
      const client = await connect();
      const response = await client.fetch("GET", path`/v1/agents/${agent}/sessions/${session}/artifacts/${artifact}`);
      const bytes = Buffer.from(await response.arrayBuffer());
      await writeFile(file, bytes, { flag: "wx" });
      print({ file, size: bytes.length }, `Wrote ${bytes.length} bytes to ${file}.`);
    },
  }),
];
