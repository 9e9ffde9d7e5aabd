import { readFileSync } from "node:fs";
import { connect, credsAuthenticator, type NatsConnection } from "@nats-io/transport-node";
import { parseServerUrl, tlsFiles } from "../store/server-url.ts";

/** Connects, and from then on reconnects for ever. `credentialsFile` is a NATS `.creds` file. */
export async function connectNats(natsUrl: string, name: string, credentialsFile?: string): Promise<NatsConnection> {
  const url = parseServerUrl("NATS_URL", natsUrl, ["nats", "tls"]);
  const login = url.password ? { user: url.username, pass: url.password } : { token: url.username };
  // Given an address and no name, the client would check the certificate against "localhost".
  const tls = url.scheme === "tls" ? { ...tlsFiles(url), host: url.servers[0]?.host } : undefined;
  try {
    return await connect({
      name,
      servers: url.servers.map(({ host, port = 4222 }) => `${host.includes(":") ? `[${host}]` : host}:${port}`),
      ...(credentialsFile ? { authenticator: credsAuthenticator(readFileSync(credentialsFile)) } : login),
      ...(tls && { tls }),
      noEcho: true,
      noAsyncTraces: true,
      timeout: 5000,
      maxReconnectAttempts: -1,
      ignoreAuthErrorAbort: true,
      reconnectTimeWait: 100,
      reconnectJitterTLS: 100,
      pingInterval: 2000,
    });
  } catch (error) {
    throw new Error(`Cannot reach the NATS in NATS_URL: ${(error as Error).message}`);
  }
}
