import type { Duration, Extension, SessionDefinition } from "../agent/engine.ts";
import { optionsOf } from "../agent/engine.ts";
import type { Feature } from "../agent/feature.ts";
import type { Model } from "../agent/models/model.ts";
import type { Channel, Send } from "../agent/notifications/notification.ts";
import type { ApprovalChannel } from "../features/approval-channels/channel.ts";
import type { ArchiveOptions } from "../features/archive/extension.ts";
import type { AppBudget } from "../features/budgets/budgets.ts";
import type { CredentialSources, Environment } from "../features/credentials/broker.ts";
import type { Policy } from "../features/policy/policy.ts";
import type { Retention } from "../features/retention/rules.ts";
import type { SandboxProvider } from "../features/sandbox/sandbox.ts";
import type { Blobs } from "../store/blobs/blobs.ts";
import type { Identify } from "../triggers/identity.ts";

/** The options of `defineApp`. */
export interface AppConfig<A extends SessionDefinition = SessionDefinition> {
  readonly agents: readonly A[];
  /** The roles that integrations may act in over NATS. With none, nothing is taken from NATS. */
  readonly natsRoles?: readonly NoInfer<A>["types"]["roles"][];
  readonly extensions?: readonly Extension[];
  /** Added to every agent and workflow, after their own. */
  readonly features?: readonly Feature[];
  /** Where notifications go: the app's own function, `notifyWebhook`, `notifySlack`, or a list of these. */
  readonly notify?: Send | Channel | readonly (Send | Channel)[];
  /** Where people are asked for approvals and decide them: what `slackApprovals` and `emailApprovals` return. */
  readonly approvalChannels?: readonly ApprovalChannel[];
  /** How long before an approval expires people are reminded. The default is an hour, or half of a shorter wait. */
  readonly remindBefore?: Duration;
  /**
   * Is asked before each unattended run for the current roles of the identity that it acts for. Without it, a schedule
   * that was made at run time lapses after 30 days unless its owner renews it.
   */
  readonly identify?: Identify;
  readonly budget?: AppBudget;
  /** Decides about every call of every agent. */
  readonly policy?: Policy;
  /** What tools may declare under `credentials`, by name. */
  readonly credentials?: CredentialSources;
  /** Recorded with each use of a credential. The default is `{ id: "default", trust: "host" }`. */
  readonly environment?: Environment;
  /** Where `context.sandbox` runs commands. The default is `bubblewrap()`. */
  readonly sandbox?: SandboxProvider;
  /** Where uploads and large values go: `s3Blobs({ bucket })` or `folderBlobs(path)`. With none, they stay in the store. */
  readonly blobs?: Blobs;
  /** Where idle sessions go. With none, they stay in the store. */
  readonly archive?: ArchiveOptions;
  /** Deletes finished sessions this long after their last event, unless their agent has its own. The default is `"never"`. */
  readonly retention?: Retention;
  /** The models that a fork may be given, by name, in place of its agent's. */
  readonly forkModels?: readonly Model[];
}

export const APP_OPTIONS = optionsOf<AppConfig>({
  agents: true,
  natsRoles: true,
  extensions: true,
  features: true,
  notify: true,
  approvalChannels: true,
  remindBefore: true,
  identify: true,
  budget: true,
  policy: true,
  credentials: true,
  environment: true,
  sandbox: true,
  blobs: true,
  archive: true,
  retention: true,
  forkModels: true,
});
