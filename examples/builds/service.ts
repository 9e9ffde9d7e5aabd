/** A small build service. It runs each build as a process, and reports on it by signed webhook. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Webhook } from "standardwebhooks";

const SCRIPT = fileURLToPath(new URL("project/compile.mjs", import.meta.url));
const DELIVERY_TRIES = 120;

export interface Report {
  readonly session: string;
  readonly item: string;
  readonly type: "progressed" | "ended";
  readonly data: object;
}

interface Order {
  readonly target: string;
  readonly by?: string;
  readonly report: Pick<Report, "session" | "item">;
}

export interface BuildService {
  readonly url: string;
  /** Where reports go. */
  webhookUrl: string;
  /** Stops a build from the service's own side, as someone at its dashboard would. */
  cancel(id: string, by: string): void;
  close(): void;
}

/** A build waits for `hold`, if there is one, before its last stage. */
export async function startBuildService(secret: string, hold?: () => Promise<unknown>): Promise<BuildService> {
  const builds = new Map<string, { process: ChildProcess; cancelledBy?: string }>();

  async function deliver(id: string, report: Report): Promise<void> {
    const body = JSON.stringify(report);
    for (let tries = 0; tries < DELIVERY_TRIES && server.listening; tries++, await delay(500)) {
      const now = new Date();
      const headers = {
        "webhook-id": id,
        "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
        "webhook-signature": new Webhook(secret).sign(id, now, body),
      };
      if ((await fetch(service.webhookUrl, { method: "POST", body, headers }).catch(() => undefined))?.ok) return;
    }
  }

  async function run(id: string, { target, report }: Order): Promise<void> {
    const child = spawn(process.execPath, [SCRIPT, target], { stdio: ["pipe", "pipe", "ignore"] });
    builds.set(id, { process: child });
    const closed = once(child, "close");
    child.stdin.on("error", () => {});
    void Promise.resolve(hold?.()).then(() => child.stdin.end());
    const key = Buffer.from(id).toString("base64url");
    let count = 0;
    for await (const line of createInterface(child.stdout))
      await deliver(`${key}-${count++}`, { ...report, type: "progressed", data: { line } });
    const [code] = await closed;
    const outcome = code === null ? "cancelled" : code === 0 ? "succeeded" : "failed";
    await deliver(`${key}-end`, { ...report, type: "ended", data: { outcome, by: builds.get(id)?.cancelledBy } });
  }

  const server = createServer(async (request, response) => {
    const [, id, action] = /^\/builds\/([^/]+)\/(start|stop)$/.exec(request.url ?? "") ?? [];
    const order = (await json(request).catch(() => undefined)) as Order | undefined;
    if (!id || typeof order?.target !== "string") return void response.writeHead(400).end();
    // A repeated start finds the build there, and a stop that overtakes its start still ends it.
    if (!builds.has(decodeURIComponent(id))) void run(decodeURIComponent(id), order);
    if (action === "stop") service.cancel(decodeURIComponent(id), order.by ?? "someone");
    response.writeHead(204).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const service: BuildService = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    webhookUrl: "",
    cancel(id, by) {
      const build = builds.get(id);
      if (build?.process.kill()) build.cancelledBy ??= by;
    },
    close() {
      server.close().closeAllConnections();
      for (const build of builds.values()) build.process.kill();
    },
  };
  return service;
}
