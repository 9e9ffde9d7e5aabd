import { delegationExtension } from "../agent/delegation/extension.ts";
import type { Extension } from "../agent/engine.ts";
import { approvalsExtension } from "../agent/gate/after-deploy.ts";
import { Notifier } from "../agent/notifications/notifier.ts";
import { approvalChannelsExtension } from "../features/approval-channels/feature.ts";
import { archiveExtension } from "../features/archive/extension.ts";
import { artifactsExtension } from "../features/artifacts/extension.ts";
import { budgetsExtension } from "../features/budgets/extension.ts";
import { checkBudget } from "../features/budgets/limits.ts";
import { capabilitiesExtension } from "../features/capabilities/extension.ts";
import { capacityExtension } from "../features/capacity/extension.ts";
import { checkpointsExtension } from "../features/checkpoints/extension.ts";
import { credentialsExtension } from "../features/credentials/feature.ts";
import { factsExtension } from "../features/facts/extension.ts";
import { lessonsExtension } from "../features/lessons/extension.ts";
import { mcpExtension } from "../features/mcp/status.ts";
import { stalledRunsExtension } from "../features/model-failures/extension.ts";
import { switchesExtension } from "../features/policy/extension.ts";
import { proposalsExtension } from "../features/proposals/extension.ts";
import { retentionExtension } from "../features/retention/extension.ts";
import { runsExtension } from "../features/runs/extension.ts";
import { sandboxExtension } from "../features/sandbox/feature.ts";
import { searchExtension } from "../features/search/extension.ts";
import { skillsExtension } from "../features/skills/extension.ts";
import { subjectsExtension } from "../features/subjects/extension.ts";
import { tracingExtension } from "../features/tracing/extension.ts";
import { triggersExtension } from "../triggers/extension.ts";
import type { AppConfig } from "./app-config.ts";
import { builderApiExtension } from "./builder/api-extension.ts";
import { brokerOf, sandboxOf } from "./shared-features.ts";

/** Troupe's own extensions, which every app has. They use nothing that an app's own `extensions` cannot. */
export function builtInExtensions(app: AppConfig): Extension[] {
  if (typeof app.budget?.perTenantPerDay !== "function") checkBudget("The app", app.budget, ["perTenantPerDay"]);
  const notifier = new Notifier(app.notify);
  return [
    tracingExtension(),
    checkpointsExtension(app.forkModels),
    archiveExtension(app.archive),
    capacityExtension,
    retentionExtension(app.retention, app.agents),
    subjectsExtension,
    approvalsExtension(app.policy),
    switchesExtension,
    sandboxExtension(sandboxOf(app)),
    credentialsExtension(brokerOf(app)),
    mcpExtension,
    delegationExtension,
    budgetsExtension(notifier),
    triggersExtension(notifier, app.identify),
    app.approvalChannels && approvalChannelsExtension(app.approvalChannels),
    artifactsExtension,
    capabilitiesExtension,
    factsExtension,
    lessonsExtension,
    proposalsExtension,
    runsExtension,
    searchExtension,
    stalledRunsExtension,
    skillsExtension,
    builderApiExtension,
  ].filter((extension) => extension !== undefined);
}
