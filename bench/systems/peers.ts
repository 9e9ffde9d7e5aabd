import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../../test/support/servers.ts";
import { succeed } from "../load/connection.ts";
import { JWT_SECRET } from "../load/users.ts";
import { benchPath, Program, scratchFolder } from "../machine/programs.ts";
import { startPostgres } from "./postgres.ts";
import type { System } from "./system.ts";

export const versionOf = (name: string): string =>
  JSON.parse(readFileSync(benchPath(`node_modules/${name}/package.json`), "utf8")).version;

const protocol: Pick<System, "call" | "count"> = {
  call: (work, { id, token }, text) => ({
    method: "POST",
    path: `/session/${id}/${work === "events" ? "event" : "turn"}`,
    token,
    body: `{"text":"${text}"}`,
  }),
  count: async (connection, _, { id, token }) =>
    Number(await succeed(connection, { method: "POST", path: `/session/${id}/count`, token, body: "{}" })),
};

export const startService = (name: string, port: number, env: NodeJS.ProcessEnv): Program =>
  new Program("service", process.execPath, [benchPath(`dist/peers/${name}.js`)], {
    env: { NODE_ENV: "production", PORT: String(port), JWT_SECRET, ...env },
  });

export async function startRestate(): Promise<System> {
  const [ingress, admin, fabric, endpoint] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
  const folder = scratchFolder("restate-data");
  const config = join(folder, "restate.toml");
  writeFileSync(
    config,
    `base-dir = ${JSON.stringify(folder)}
listen-mode = "tcp"
bind-ip = "127.0.0.1"
bind-port = ${fabric}
advertised-host = "127.0.0.1"
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
default-num-partitions = 2
[admin]
bind-address = "127.0.0.1:${admin}"
disable-web-ui = true
[ingress]
bind-address = "127.0.0.1:${ingress}"
`,
  );
  const binary = benchPath(`node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`);
  const server = new Program("restate", binary, ["--config-file", config, "--no-logo"]);
  const service = startService("restate", endpoint, { RESTATE_LOGGING: "ERROR" });
  await server.serving(admin, "/health");
  await service.ready(async () => {
    const response = await fetch(`http://127.0.0.1:${admin}/deployments`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ uri: `http://127.0.0.1:${endpoint}` }),
    });
    if (!response.ok) throw new Error(await response.text());
  });
  await server.serving(ingress, "/restate/health");
  return {
    ...protocol,
    name: "restate",
    setup: `Restate ${versionOf("@restatedev/restate-server")}, SDK ${versionOf("@restatedev/restate-sdk")}. Every step is fsynced to its log.`,
    ports: [ingress],
    parts: [server, service],
    stop: async () => void (await Promise.all([server.stop("SIGKILL"), service.stop("SIGKILL")])),
  };
}

const LIBRARIES = {
  langgraph: () =>
    `LangGraph ${versionOf("@langchain/langgraph")}. Durability \`exit\` for events and \`sync\` for turns.`,
  dbos: () => `DBOS ${versionOf("@dbos-inc/dbos-sdk")}. A workflow per request and a checkpoint per step.`,
};

export async function startOnPostgres(name: keyof typeof LIBRARIES): Promise<System> {
  const postgres = await startPostgres();
  const port = await freePort();
  const service = startService(name, port, { DATABASE_URL: postgres.url, LANGSMITH_TRACING: "false" });
  await service.serving(port, "/health");
  return {
    ...protocol,
    name,
    setup: `${LIBRARIES[name]()} PostgreSQL ${postgres.version} with \`synchronous_commit\` and \`fsync\` on.`,
    ports: [port],
    parts: [postgres.program, service],
    stop: async () => {
      await service.stop("SIGKILL");
      await postgres.program.stop("SIGQUIT");
    },
  };
}
