import type { WebClient } from "@slack/web-api";
import { z } from "zod";
import {
  checkOptions,
  DefinitionError,
  EffectError,
  messageOf,
  optionsOf,
  Problem,
  type Runtime,
} from "../../agent/engine.ts";
import { route } from "../../http/route.ts";
import { payloadOf, verifierOf } from "../../http/webhook-signatures.ts";
import { optionalPackage } from "../../store/optional-package.ts";
import { ballotIfAny, ballotOf, vote } from "./ballot.ts";
import { type ApprovalChannel, type ApprovalRequest, type Approver, channelPath, type Eventually } from "./channel.ts";
import {
  ACTIONS,
  announcement,
  ballotMessage,
  outcomeMessage,
  type SlackMessage,
  textMessage,
} from "./slack-messages.ts";

export interface SlackUser {
  readonly user: string;
  /** The id of the person's own workspace. */
  readonly team: string | undefined;
  /** Only for a member of the app's own workspace: another workspace's admins can give anybody any address. */
  readonly email: string | undefined;
}

export interface SlackApprovalOptions {
  /** The bot's token, with the scopes `chat:write`, `users:read` and `users:read.email`. */
  readonly token: string | undefined;
  /** Give a list while the secret is being changed. */
  readonly signingSecret: string | undefined | readonly string[];
  /** The ids of the channels and people to ask. It is called again after an escalation. */
  to(request: ApprovalRequest): Eventually<readonly string[] | undefined>;
  /** Says who a Slack user is now. With nothing, they are shown nothing and decide nothing. */
  identify(user: SlackUser): Eventually<Approver | null | undefined>;
  /** For a second workspace. The default is `slack`. */
  readonly name?: string;
  /** The default is `https://slack.com/api/`. */
  readonly apiUrl?: string;
}

const OPTIONS = optionsOf<SlackApprovalOptions>({
  token: true,
  signingSecret: true,
  to: true,
  identify: true,
  name: true,
  apiUrl: true,
});

const named = z.object({ id: z.string() });
const click = z.object({
  type: z.literal("block_actions"),
  user: named,
  channel: named,
  actions: z.tuple([z.object({ action_id: z.enum(Object.values(ACTIONS)), value: z.string() })]),
});
const approvalRef = z.object({
  tenant: z.string(),
  agent: z.string(),
  session: z.string(),
  item: z.string().regex(/^i\d+$/),
  at: z.number(),
});

/**
 * Asks for approvals in Slack, where each person decides as themselves. Put it in the app's `approvalChannels`.
 *
 * @example
 * slackApprovals({
 *   token: process.env.SLACK_BOT_TOKEN,
 *   signingSecret: process.env.SLACK_SIGNING_SECRET,
 *   to: ({ tenant }) => (tenant === "acme" ? ["C0123456789"] : []),
 *   identify: ({ email }) => directory.find(email),
 * });
 */
export function slackApprovals(options: SlackApprovalOptions): ApprovalChannel<{ channel: string; ts: string }> {
  const owner = "slackApprovals";
  checkOptions(owner, options, OPTIONS);
  const { token, signingSecret, to, identify, name = "slack", apiUrl: slackApiUrl } = options;
  const path = channelPath(owner, { name, to, identify });
  if (!token || !signingSecret)
    throw new DefinitionError(`${owner} needs \`token\` and \`signingSecret\`. Are their variables set?`);
  const verifier = verifierOf("slack", [signingSecret].flat());

  let slack: WebClient | undefined;
  let ownTeam: string | undefined;
  async function load(): Promise<WebClient> {
    const { WebClient } = await optionalPackage(owner, "@slack/web-api", () => import("@slack/web-api"));
    // The effect does the retrying, since only it knows whether a repeat is safe.
    slack ??= new WebClient(token, {
      slackApiUrl,
      retryConfig: { retries: 0 },
      rejectRateLimitedCalls: true,
      timeout: 20_000,
    });
    return slack;
  }

  async function approverOf(id: string): Promise<Approver | null | undefined> {
    const api = await load();
    ownTeam ??= (await api.auth.test()).team_id;
    const { user } = await api.users.info({ user: id });
    if (!user || user.deleted || user.is_bot) return undefined;
    return identify({
      user: id,
      team: user.team_id,
      email: user.team_id === ownTeam ? user.profile?.email : undefined,
    });
  }

  async function answerTo(
    runtime: Runtime,
    { user, actions: [action] }: z.output<typeof click>,
  ): Promise<SlackMessage> {
    try {
      const ref = approvalRef.parse(payloadOf(Buffer.from(action.value)));
      const ballot = await ballotOf(runtime, await approverOf(user.id), ref);
      if (action.action_id === ACTIONS.review) return ballotMessage(ballot, ref);
      return textMessage(await vote(runtime, ballot, ref, { approved: action.action_id === ACTIONS.approve }));
    } catch (err) {
      if (err instanceof Problem && err.status < 500) return textMessage(err.message);
      runtime.logger.error({ err }, "A click in Slack failed");
      return textMessage("That did not work. Try again.");
    }
  }

  const clicks = route({
    method: "POST",
    path,
    summary: "Take a click on an approval's button in Slack. It is the Slack app's interactivity URL.",
    access: "public",
    body: "raw",
    response: "text/plain",
    async handle({ runtime, body, request }) {
      const { data } = click.safeParse(verifier.verify(body, request().headers, Date.now()).payload);
      if (data) {
        const answer = { channel: data.channel.id, user: data.user.id, ...(await answerTo(runtime, data)) };
        // Slack waits three seconds, and the vote is stored, so the reply to the person follows on its own.
        (await load()).chat
          .postEphemeral(answer)
          .catch((err: unknown) => runtime.logger.warn({ err }, "Slack took no reply"));
      }
      return new Response("");
    },
  });

  return {
    name,
    routes: [clicks],
    load,
    to,
    async ask(recipient, request, { runtime }) {
      const personal = async (): Promise<SlackMessage | undefined> => {
        const ballot = await ballotIfAny(runtime, await approverOf(recipient), request);
        return ballot && ballotMessage(ballot, request);
      };
      const message = /^[UW]/.test(recipient)
        ? await personal().catch((error: unknown) =>
            Promise.reject(refusalOf(error) ?? new EffectError(messageOf(error), { retry: {} })),
          )
        : announcement(request);
      if (!message) return undefined;
      const { channel = recipient, ts = "" } = await (await load()).chat
        .postMessage({ channel: recipient, ...message })
        .catch((error: unknown) => Promise.reject(refusalOf(error) ?? error));
      return { channel, ts };
    },
    update: async (posted, request, outcome) =>
      (await load()).chat
        .update({ ...posted, ...outcomeMessage(request, outcome) })
        .catch((error: unknown) => Promise.reject(refusalOf(error) ?? error)),
  };
}

/** Undefined for an error that leaves open whether Slack took the request. */
function refusalOf(error: unknown): EffectError | undefined {
  const {
    code,
    retryAfter = 1,
    data,
    original,
  } = error as {
    code?: string;
    retryAfter?: number;
    data?: { error?: string };
    original?: { cause?: { code?: string } };
  };
  if (code === "slack_webapi_rate_limited_error")
    return new EffectError("Slack is limiting requests.", { retry: { afterMs: retryAfter * 1000 } });
  if (["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"].includes(original?.cause?.code ?? ""))
    return new EffectError("Slack cannot be reached.", { retry: {} });
  const isRefused =
    code === "slack_webapi_platform_error" && !["fatal_error", "internal_error"].includes(data?.error ?? "");
  return isRefused ? new EffectError(`Slack refused: ${data?.error}.`) : undefined;
}
