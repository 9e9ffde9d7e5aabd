export type { AgentBudget, AppBudget } from "../budgets/budgets.ts";
export type { Limits } from "../budgets/limits.ts";
export type { Delegate } from "../delegation/delegates.ts";
export { notifySlack, notifyWebhook } from "../notifications/channels.ts";
export type { Channel, Notification, NotificationType } from "../notifications/notification.ts";
export type { WhenUnsure } from "../questions/interaction.ts";
export { receiveWebhook } from "../triggers/outside.ts";
export { type NewSchedule, type ScheduleDetails, type ScheduleSummary, Schedules } from "../triggers/schedules.ts";
export {
  type FileChange,
  fileChange,
  type Identity,
  natsSubject,
  type Route,
  schedule,
  webhook,
} from "../triggers/trigger.ts";
export { type WorkflowDescription, type WorkflowParts, workflowDescription } from "../workflows/description.ts";
export type { Failure, Flow } from "../workflows/flow.ts";
export type { Workflow, WorkflowView } from "../workflows/workflow-config.ts";
export { defineWorkflow, workflowFromJson } from "./work-workflows.ts";
