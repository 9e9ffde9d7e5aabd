import {
  checkOptions,
  DefinitionError,
  type Duration,
  EffectError,
  messageOf,
  optionsOf,
  Problem,
  type Runtime,
  toMs,
} from "../../agent/engine.ts";
import { path as encodedPath } from "../../http/path.ts";
import { publicUrl } from "../../http/public-url.ts";
import { route } from "../../http/route.ts";
import { optionalPackage } from "../../store/optional-package.ts";
import { type Ballot, ballotIfAny, ballotOf, vote } from "./ballot.ts";
import {
  type ApprovalChannel,
  type ApprovalRef,
  type ApprovalRequest,
  type Approver,
  channelPath,
  type Eventually,
} from "./channel.ts";
import { ballotPage, noticePage } from "./link-page.ts";
import { Links } from "./links.ts";

export interface Mail {
  readonly from: string;
  readonly to: string;
  readonly subject: string;
  readonly text: string;
}

export interface EmailApprovalOptions {
  /** An SMTP address such as `smtps://user:password@mail.example.com`, or the app's own function that sends. */
  readonly send: string | undefined | ((mail: Mail) => Promise<unknown>);
  readonly from: string;
  /** Signs the links: 32 or more random bytes. In a list the first signs, and links of the others still work. */
  readonly secret: string | undefined | readonly string[];
  /** The addresses to ask. It is called again after an escalation. */
  to(request: ApprovalRequest): Eventually<readonly string[] | undefined>;
  /** Says whose an address is now. It is asked before a mail is sent, and again when its link is opened or used. */
  identify(person: { readonly email: string; readonly tenant: string }): Eventually<Approver | null | undefined>;
  /** How long a link works. The default is three days. */
  readonly expiresAfter?: Duration;
  /** Where people reach the API. The default is `TROUPE_PUBLIC_URL`. */
  readonly publicUrl?: string;
  /** The default is `email`. */
  readonly name?: string;
}

const OPTIONS = optionsOf<EmailApprovalOptions>({
  send: true,
  from: true,
  secret: true,
  to: true,
  identify: true,
  expiresAfter: true,
  publicUrl: true,
  name: true,
});

/** Exactly one mailbox, so that a link cannot go to a second. */
const ONE_ADDRESS = /^[^\s@,;:<>()"\\]+@[^\s@,;:<>()"\\]+$/;

/**
 * Asks for approvals by e-mail. Each person gets a link of their own, and opening it decides nothing.
 *
 * @example
 * emailApprovals({
 *   send: process.env.SMTP_URL,
 *   from: "approvals@example.com",
 *   secret: process.env.APPROVAL_LINK_SECRET,
 *   to: ({ tenant, roles }) => directory.addressesOf(tenant, roles),
 *   identify: ({ email, tenant }) => directory.find(tenant, email),
 * });
 */
export function emailApprovals(options: EmailApprovalOptions): ApprovalChannel<true> {
  const owner = "emailApprovals";
  checkOptions(owner, options, OPTIONS);
  const { send, from, secret, to, identify, expiresAfter = "3d", name = "email" } = options;
  const path = channelPath(owner, { name, to, identify });
  const links = new Links(owner, name, [secret].flat());
  const lifeMs = toMs(expiresAfter, `${owner}: \`expiresAfter\``);
  const baseUrl = publicUrl(options.publicUrl);
  if (!baseUrl)
    throw new DefinitionError(`${owner} needs TROUPE_PUBLIC_URL or \`publicUrl\`, the address for its links.`);
  if (!from || (typeof send !== "function" && !/^smtps?:\/\//.test(send ?? "")))
    throw new DefinitionError(`${owner} needs \`from\`, and \`send\`: an smtp:// or smtps:// address, or a function.`);

  async function load(): Promise<(mail: Mail) => Promise<unknown>> {
    if (typeof send === "function") return send;
    const { createTransport } = await optionalPackage(owner, "nodemailer", () => import("nodemailer"));
    return (mail) =>
      createTransport(send)
        .sendMail(mail)
        .catch((error: unknown) => Promise.reject(refusalOf(error) ?? error));
  }

  async function withBallot(
    runtime: Runtime,
    token: string,
    use: (ballot: Ballot, approval: ApprovalRef) => Eventually<Response>,
  ): Promise<Response> {
    try {
      const { approval, address, sub } = await links.verify(token, runtime.clock.now());
      const approver = await identify({ email: address, tenant: approval.tenant });
      return await use(await ballotOf(runtime, approver?.sub === sub ? approver : undefined, approval), approval);
    } catch (error) {
      if (!(error instanceof Problem) || error.status === 500) throw error;
      return noticePage(
        error.code === "key_conflict" ? "This link has already been used." : error.message,
        error.status,
      );
    }
  }

  const about = { path: `${path}/{link}` as `${string}/{link}`, access: "public", response: "text/html" } as const;
  const routes = [
    route({
      ...about,
      method: "GET",
      summary: "Show the approval that a link is for. It decides nothing.",
      handle: ({ runtime, params }) =>
        withBallot(runtime, params.link, (ballot, approval) =>
          ballotPage(
            ballot,
            approval,
            baseUrl + encodedPath`/index.html#/agents/${approval.agent}/sessions/${approval.session}`,
          ),
        ),
    }),
    route({
      ...about,
      method: "POST",
      summary: "Decide through a link, with a form's `decision` and `reason`.",
      body: "raw",
      maxBodyBytes: 32 * 1024,
      handle: ({ runtime, params, body }) =>
        withBallot(runtime, params.link, async (ballot, approval) => {
          const { decision, reason } = Object.fromEntries(new URLSearchParams(body.toString()));
          if (decision !== "approve" && decision !== "reject")
            throw new Problem("invalid_request", "Choose Approve or Reject.");
          return noticePage(
            await vote(runtime, ballot, approval, { approved: decision === "approve", reason: reason || undefined }),
          );
        }),
    }),
  ];

  return {
    name,
    routes,
    load,
    to,
    async ask(address, { tool, roles: _, ...approval }, { runtime }) {
      if (!ONE_ADDRESS.test(address)) throw new EffectError("Each of `to` must be one plain e-mail address.");
      const ballot = await (async () =>
        ballotIfAny(runtime, await identify({ email: address, tenant: approval.tenant }), approval))().catch(
        (error: unknown) => Promise.reject(new EffectError(messageOf(error), { retry: {} })),
      );
      if (!ballot) return undefined;
      const expiresAtMs = runtime.clock.now() + lifeMs;
      const link = `${baseUrl}${path}/${await links.sign({ approval, address, sub: ballot.caller.sub }, expiresAtMs)}`;
      const subject = `${approval.agent}: ${tool} waits for your approval`;
      const until = new Date(Math.min(expiresAtMs, ballot.expiresAt ?? expiresAtMs)).toUTCString();
      const text = `${subject}. Read it and decide here:\n\n${link}\n\nThe link decides in your name, so do not pass it on. It works until ${until}.\n`;
      await (await load())({ from, to: address, subject, text });
      return true;
    },
  };
}

/** Undefined for an error that leaves open whether the server took the mail. */
function refusalOf(error: unknown): EffectError | undefined {
  const { responseCode, code, syscall } = error as { responseCode?: number; code?: string; syscall?: string };
  if (responseCode === undefined && code !== "EDNS" && syscall !== "connect") return undefined;
  return new EffectError(messageOf(error), { retry: (responseCode ?? 0) < 500 ? {} : undefined });
}
