/** Artifacts, and moving or removing the session of n turns. */
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { SessionRef } from "../../dist/engine.js";
import {
  archiveSessions,
  downloadArtifact,
  eraseSession,
  exportSessions,
  forkSession,
  importSessions,
  releaseSessions,
  uploadArtifact,
} from "../../dist/index.js";
import { many } from "./inputs.ts";
import { type Paths, path } from "./path.ts";
import { as, fresh, long, pathOf, type World } from "./world.ts";

const operator = as("operator");
const newFile = ({ folder }: World): string => join(folder, fresh().session);
const exported = async (w: World, of: SessionRef | { agent: string }): Promise<Buffer> =>
  buffer(await exportSessions(w.runtime, as("auditor"), of));

async function copy(w: World): Promise<SessionRef> {
  const { agent, session } = await forkSession(w.runtime, operator, long);
  return { agent, session };
}

function saved(w: World, bytes: Buffer): { bytes: Buffer; file: string } {
  const file = newFile(w);
  writeFileSync(file, bytes);
  return { bytes, file };
}

/** The export of a session that the store no longer has. */
async function removed(w: World): Promise<{ source: SessionRef; bytes: Buffer; file: string }> {
  const source = await copy(w);
  const bytes = await exported(w, source);
  await w.runtime.admin.erase({ tenant: "default", ...source });
  return { source, ...saved(w, bytes) };
}

const scan = (w: World) => ({ ...saved(w, randomBytes(w.n * 10_000)), to: fresh() });

export const checkpoints: Paths = {
  "Uploading 10n KB": path({
    grows: true,
    given: scan,
    library: (w, { to, bytes }) => uploadArtifact(w.runtime, as("user"), to, bytes, { name: "scan" }),
    HTTP: (w, { to, bytes }) => w.http("user", `POST ${pathOf(to)}/artifacts?name=scan`, bytes),
    CLI: (w, { to, file }) => w.cli("user", "upload", to.agent, to.session, file),
    shows: '"sha256"',
  }),
  "Downloading it": path({
    grows: true,
    async given(w) {
      const { to, bytes } = scan(w);
      return { to, bytes, ...(await uploadArtifact(w.runtime, as("user"), to, bytes, { name: "scan" })) };
    },
    library: async (w, { to, id, bytes }) =>
      bytes.equals((await downloadArtifact(w.runtime, as("user"), to, id)).bytes),
    HTTP: async (w, { to, id, bytes }) =>
      bytes.equals(Buffer.from(await (await w.fetch("user", `GET ${pathOf(to)}/artifacts/${id}`)).arrayBuffer())),
    async CLI(w, { to, id, bytes }) {
      const file = newFile(w);
      await w.cli("user", "download", to.agent, to.session, id, file);
      return bytes.equals(readFileSync(file));
    },
    shows: "true",
  }),
  "Exporting a session of n turns": {
    grows: true,
    library: async (w) => (await exported(w, long)).subarray(-20).toString(),
    HTTP: async (w) => (await w.http("auditor", `GET ${pathOf(long)}/export`)).slice(-20),
    CLI: (w) => w.cli("auditor", "export", newFile(w), "clerk", "long"),
    shows: '":1',
  },
  "Exporting n sessions": {
    grows: true,
    async fill(w) {
      for (let made = 0; made < w.n; made += 100) await Promise.all(many(100, () => w.ask(fresh("kept"), "do look 1")));
    },
    library: async (w) => (await exported(w, { agent: "kept" })).toString(),
    HTTP: (w) => w.http("auditor", "GET /export?agent=kept"),
    shows: '{"sha256":',
    times: (n) => n,
  },
  "Importing a session of n turns": path({
    grows: true,
    given: removed,
    library: (w, { bytes }) => importSessions(w.runtime, as("troupe:import"), [bytes]),
    HTTP: (w, { bytes }) => w.http("troupe:import", "POST /import", bytes),
    CLI: (w, { file }) => w.cli("troupe:import", "import", file),
    shows: '"imported":1',
  }),
  "Releasing it": path({
    async given(w) {
      const { source, bytes } = await removed(w);
      return importSessions(w.runtime, as("troupe:import"), [bytes]).then(() => source);
    },
    library: (w, of) => releaseSessions(w.runtime, operator, of),
    HTTP: (w, of) => w.http("operator", `POST ${pathOf(of)}/release`),
    CLI: (w, of) => w.cli("operator", "release", of.agent, of.session),
    shows: '"released":1',
  }),
  "Forking it": {
    grows: true,
    library: (w) => forkSession(w.runtime, operator, long),
    HTTP: (w) => w.http("operator", `POST ${pathOf(long)}/forks`, {}),
    CLI: (w) => w.cli("operator", "fork", "clerk", "long"),
    shows: '"at"',
  },
  "Archiving it": path({
    grows: true,
    given: copy,
    library: (w, of) => archiveSessions(w.runtime, operator, of),
    HTTP: (w, of) => w.http("operator", `POST ${pathOf(of)}/archive`),
    CLI: (w, of) => w.cli("operator", "archive", of.agent, of.session),
    shows: '"archived":1',
  }),
  "Bringing it back": path({
    grows: true,
    given: (w) => copy(w).then((of) => archiveSessions(w.runtime, operator, of).then(() => of)),
    library: (w, of) => w.runtime.view(operator, of),
    HTTP: (w, of) => w.http("operator", `GET ${pathOf(of)}`),
    shows: '"kind":"run"',
  }),
  "Erasing it": path({
    grows: true,
    given: copy,
    library: (w, of) => eraseSession(w.runtime, operator, of),
    HTTP: (w, of) => w.http("operator", `DELETE ${pathOf(of)}`),
    CLI: (w, of) => w.cli("operator", "erase", of.agent, of.session, "--yes"),
    shows: '"agent":"clerk"',
  }),
};
