import { signerOf } from "../../http/webhook-signatures.ts";
import { DefinitionError, EffectError } from "../engine.ts";
import { type Channel, checkTenants, type NotificationType, type Tenants } from "./notification.ts";

interface ChannelOptions {
  readonly url: string | undefined;
  /** It has no default: one address is somebody's, and a guess would either leak notifications or lose them. */
  readonly tenants: Tenants;
  readonly types?: readonly NotificationType[];
}

/** Posts each notification as a Standard Webhook. A retry keeps its `webhook-id`, by which the receiver drops a repeat. */
export function notifyWebhook({
  url,
  secret,
  tenants,
  types,
}: ChannelOptions & { readonly secret: string | undefined }): Channel {
  const target = checkUrl("notifyWebhook", url);
  const signer = signerOf("notifyWebhook", secret);
  return {
    tenants: checkTenants("notifyWebhook", tenants),
    types,
    effect: "idempotent",
    send(notification, { signal }) {
      const { type, at } = notification;
      // The signed text joins its parts with dots.
      const id = notification.id.replaceAll(".", "_");
      const body = JSON.stringify({ type, timestamp: new Date(at).toISOString(), data: notification });
      const now = new Date();
      return deliver(target, body, signal, {
        "webhook-id": id,
        "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
        "webhook-signature": signer.sign(id, now, body),
      });
    },
  };
}

/** Posts each notification to a Slack incoming webhook. Slack drops no repeats, so a doubtful send is not repeated. */
export function notifySlack({ url, tenants, types }: ChannelOptions): Channel {
  const target = checkUrl("notifySlack", url);
  return {
    tenants: checkTenants("notifySlack", tenants),
    types,
    send({ text, tenant, session }, { signal }) {
      const shared = tenants === "all" || tenants.length > 1;
      const line = `${text}${shared ? ` Tenant: ${tenant}.` : ""} Session: ${session}`;
      const escaped = line.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
      const blocks = [{ type: "section", text: { type: "plain_text", text: line } }];
      return deliver(target, JSON.stringify({ text: escaped, mrkdwn: false, blocks }), signal, {});
    },
  };
}

function checkUrl(owner: string, url: string | undefined): string {
  if (url && URL.canParse(url) && /^https?:$/.test(new URL(url).protocol)) return url;
  throw new DefinitionError(`${owner} needs \`url\`, an http or https address.`);
}

async function deliver(url: string, body: string, signal: AbortSignal, signed: Record<string, string>): Promise<void> {
  const headers = { "content-type": "application/json", ...signed };
  const response = await fetch(url, { method: "POST", body, headers, signal, redirect: "manual" });
  await response.body?.cancel();
  if (response.ok) return;
  const message = `The receiver answered ${response.status}.`;
  if (response.status === 429) throw new EffectError(message, { retry: {} });
  // Any other answer leaves open whether it was taken. If it never is, an operator finds it on the attention list.
  throw new Error(message);
}
