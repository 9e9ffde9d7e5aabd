/**
 * Reads new mail over IMAP, and changes nothing in the mailbox. Every worker reads, and a message's content is its
 * delivery's id, so it starts one run whichever node sees it, and also after the server has renumbered it.
 */
import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ImapFlow, ImapFlowOptions } from "imapflow";
import type { AddressObject } from "mailparser";
import { idOf } from "../agent/assignments/assignment.ts";
import { messageOf, type Runtime, systemCaller } from "../agent/engine.ts";
import { backoffMs } from "../machines/backoff.ts";
import { optionalPackage } from "../store/optional-package.ts";
import { MAILBOX, type MailboxPosition } from "./mailbox-session.ts";
import { type Arrival, receiveOrDeadLetter, type Source } from "./outside.ts";
import type { Email, EmailTrigger } from "./trigger.ts";

/** Servers may not announce new mail, or announce it late. */
const LOOK_EVERY_MS = 30_000;
const RECONNECTING = { firstMs: 500, maxMs: 300_000 };
const MAX_MESSAGE_BYTES = 25 * 1024 * 1024;
const MAX_TEXT = 60_000;
const MAX_LISTED = 100;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Resolves, with its stop function, after the first try to connect. A mail server that is down stops no node. */
export async function followMailbox(runtime: Runtime, source: Source<EmailTrigger>): Promise<() => Promise<void>> {
  const { agent, name, trigger } = source;
  const { ImapFlow } = await optionalPackage("newEmail", "imapflow", () => import("imapflow"));
  const { simpleParser } = await optionalPackage("newEmail", "mailparser", () => import("mailparser"));
  const url = new URL(trigger.url as string);
  const folder = decodeURIComponent(url.pathname.slice(1)) || "INBOX";
  const ref = { agent: MAILBOX, session: `${agent}.${name}.${idOf(url.hostname, url.username, folder).slice(0, 8)}` };
  const store = async (type: string, data: object): Promise<MailboxPosition> =>
    (await runtime.send(systemCaller(trigger.tenant ?? "default"), ref, { type, data })).reply as MailboxPosition;
  const startedAt = Date.now();
  let position = await store("begin", { at: startedAt });
  const stopping = new AbortController();
  let client: ImapFlow | undefined;
  let wake = new AbortController();

  async function readNew(imap: ImapFlow, uidValidity: string): Promise<void> {
    const isRenumbered = position.uidValidity !== uidValidity;
    const [after, since] = isRenumbered ? [0, position.arrivedAt - 1_000] : [position.uid, 0];
    // SINCE counts whole days in the server's zone, and the range `n:*` always holds the last message.
    const query = isRenumbered ? { since: new Date(since - 86_400_000) } : { uid: `${after + 1}:*` };
    const found = await imap.search(query, { uid: true });
    if (!found) throw new Error("The mailbox could not be searched.");
    for (const uid of found.filter((one) => one > after).sort((a, b) => a - b)) {
      const wanted = { internalDate: true, source: { maxLength: MAX_MESSAGE_BYTES } };
      const { source: bytes, internalDate } = (await imap.fetchOne(String(uid), wanted, { uid: true })) || {};
      if (stopping.signal.aborted || !imap.usable) return;
      const arrivedAt = new Date(internalDate ?? 0).getTime();
      if (!bytes || arrivedAt < since) continue;
      await receiveOrDeadLetter(runtime, source, await arrivalOf(bytes, arrivedAt, simpleParser));
      position = await store("read", { uidValidity, uid, arrivedAt: Math.min(arrivedAt, Date.now()) });
    }
  }

  async function follow(isFirstTry: boolean, connected: () => void): Promise<void> {
    const imap = new ImapFlow(await settingsOf(url, trigger));
    client = imap;
    for (const event of ["exists", "close", "error"] as const) imap.on(event as "close", () => wake.abort());
    await imap.connect();
    const mailbox = await imap.mailboxOpen(folder, { readOnly: true });
    const uidValidity = String(mailbox.uidValidity);
    // What the mailbox held when the trigger first ran starts nothing. After a later first connection, the time decides.
    const isNew = isFirstTry && position.uidValidity === undefined && startedAt - position.arrivedAt < 60_000;
    if (isNew) position = await store("read", { uidValidity, uid: mailbox.uidNext - 1, arrivedAt: 0 });
    connected();
    while (imap.usable && !stopping.signal.aborted) {
      wake = new AbortController();
      await readNew(imap, uidValidity);
      await sleep(LOOK_EVERY_MS, undefined, { signal: wake.signal }).catch(() => {});
    }
  }

  await new Promise<void>((tried) => {
    void (async () => {
      for (let [tries, failures] = [0, 0]; !stopping.signal.aborted; tries++) {
        const connected = (): void => {
          failures = 0;
          tried();
        };
        await follow(tries === 0, connected).catch((error: unknown) => {
          const reason = (error as { responseText?: string }).responseText ?? messageOf(error);
          if (!stopping.signal.aborted)
            runtime.logger.warn({ agent, trigger: name, reason }, "A mailbox cannot be read");
        });
        client?.close();
        tried();
        const waitMs = backoffMs(++failures, RECONNECTING, String(startedAt));
        await sleep(waitMs, undefined, { signal: stopping.signal }).catch(() => {});
      }
    })();
  });
  return async () => {
    stopping.abort();
    wake.abort();
    client?.close();
  };
}

async function settingsOf(url: URL, { password, accessToken }: EmailTrigger): Promise<ImapFlowOptions> {
  const secure = url.protocol === "imaps:";
  const login = accessToken
    ? { accessToken: await accessToken() }
    : { pass: password ?? decodeURIComponent(url.password) };
  return {
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || (secure ? 993 : 143)),
    secure,
    // A password never crosses a network in the clear.
    doSTARTTLS: secure ? undefined : !LOOPBACK.test(url.hostname),
    auth: { user: decodeURIComponent(url.username), ...login },
    connectionTimeout: 10_000,
    autoIdleDelay: 100,
    logger: false,
  };
}

async function arrivalOf(
  bytes: Buffer,
  arrivedAt: number,
  parse: typeof import("mailparser").simpleParser,
): Promise<Arrival> {
  const id = hash("sha256", bytes);
  // A message that cannot be parsed must not hold up those behind it.
  const mail = await parse(bytes, { skipTextToHtml: true, skipImageLinks: true }).catch(() => undefined);
  const addresses = (field: AddressObject | AddressObject[] = []): string[] =>
    [field]
      .flat()
      .flatMap(({ value }) => value.flatMap(({ address }) => address?.slice(0, 320) || []))
      .slice(0, MAX_LISTED);
  const text = mail?.text ?? "";
  const payload: Email = {
    from: addresses(mail?.from)[0] ?? "",
    to: addresses(mail?.to),
    cc: addresses(mail?.cc),
    subject: mail?.subject?.slice(0, 1_000) ?? "",
    text: text.slice(0, MAX_TEXT),
    receivedAt: new Date(arrivedAt).toISOString(),
    messageId: mail?.messageId?.slice(0, 1_000),
    inReplyTo: mail?.inReplyTo?.slice(0, 1_000),
    attachments: (mail?.attachments ?? []).slice(0, MAX_LISTED).map(({ filename = "", contentType, size }) => ({
      name: filename.slice(0, 255),
      mediaType: contentType.slice(0, 255),
      size,
    })),
    truncated: !mail || text.length > MAX_TEXT || bytes.length >= MAX_MESSAGE_BYTES,
  };
  const header = (name: string): string | undefined =>
    mail?.headerLines.find(({ key }) => key === name.toLowerCase())?.line.replace(/^[^:]*:\s*/, "");
  return { id, payload, about: { header } };
}
