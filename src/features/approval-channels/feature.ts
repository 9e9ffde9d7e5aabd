/** Asks for each approval on the app's channels, and updates those messages when it ends. Every send is a durable effect. */
import { z } from "zod";
import type { ApprovalData } from "../../agent/approval.ts";
import {
  DefinitionError,
  defineItem,
  type EffectContext,
  type EffectDefinition,
  EffectError,
  type Extension,
  type ItemChange,
  type RuntimeEvent,
  type Step,
} from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { NOTIFY } from "../../agent/notifications/notifier.ts";
import type { ApprovalChannel, ApprovalRequest, Outcome } from "./channel.ts";

const [FIND, ASK, UPDATE] = [`${NOTIFY}.findApprovers`, `${NOTIFY}.askApprover`, `${NOTIFY}.updateRequest`];
const MAX_RECIPIENTS = 200;
/** With the backoff between attempts, about 45 minutes. */
const RETRIED = { background: true, timeout: "30s", attempts: 16 } as const;

const message = z.object({ channel: z.string(), recipient: z.string(), receipt: z.unknown().optional() });

/** Who has been asked about one approval. No role has a view of it. */
const approvalRequest = defineItem({
  kind: "approvalRequest",
  data: z.object({
    request: z.custom<ApprovalRequest>(),
    messages: z.array(message),
    outcome: z.custom<Outcome>().optional(),
  }),
});

/** The `approvalRequest` item of each approval that is still open. */
const requestOfApproval = memory<Readonly<Record<string, string>>>("troupe.approvalRequests", {});

interface Job extends Partial<z.output<typeof message>> {
  /** The id of the `approvalRequest` item. */
  readonly id: string;
  readonly channel: string;
  readonly request: ApprovalRequest;
  readonly outcome?: Outcome;
}

export function approvalChannelsExtension(channels: readonly ApprovalChannel[]): Extension {
  if (!Array.isArray(channels) || channels.some((channel) => typeof channel?.ask !== "function"))
    throw new DefinitionError("`approvalChannels` is a list of what slackApprovals and emailApprovals return.");
  const twice = channels.find(({ name }, at) => channels.findIndex((other) => other.name === name) !== at);
  if (twice) throw new DefinitionError(`Two approval channels are named "${twice.name}". Give one another \`name\`.`);
  return {
    name: "troupe.approvalChannels",
    routes: channels.flatMap(({ routes }) => routes),
    setUp: async () => void (await Promise.all(channels.map((channel) => channel.load()))),
  };
}

export function approvalChannelsFeature(channels: readonly ApprovalChannel[]): Feature {
  const effectOf = (
    effect: "read" | "once" | "idempotent",
    run: (channel: ApprovalChannel, job: Job, context: EffectContext) => unknown,
  ): EffectDefinition<Job> => ({
    ...RETRIED,
    effect,
    async run(job, context) {
      const channel = channels.find(({ name }) => name === job.channel);
      try {
        if (!channel) throw new EffectError(`The app no longer has the approval channel "${job.channel}".`);
        return await run(channel, job, context);
      } catch (err) {
        context.runtime.logger.warn({ err, channel: job.channel, ...context.address }, "An approval channel failed");
        throw err;
      }
    },
  });

  function approvalChanged(step: Step, { item, before }: ItemChange): void {
    const { tool, from: roles } = item.data as ApprovalData;
    const { [item.id]: known, ...others } = requestOfApproval.get(step);
    const stored = known === undefined ? undefined : step.item(approvalRequest, known)?.data;
    const request = { ...step.address, item: item.id, at: item.at, tool, roles };
    // A fork has a copy of the record, but the messages belong to the session that it was made from.
    const own =
      stored?.request.session === request.session && stored.request.tenant === request.tenant ? known : undefined;
    if (item.state === "pending") {
      const askedBefore = (before?.data as ApprovalData | undefined)?.from ?? [];
      if (roles.every((role) => askedBefore.includes(role))) return;
      const id = own ?? step.add(approvalRequest.create({ request, messages: [] }));
      requestOfApproval.set(step, { ...others, [item.id]: id });
      for (const { name } of channels) step.run(FIND, { id, channel: name, request });
      return;
    }
    if (own && stored && item.state !== stored.outcome) {
      const outcome = item.state as Outcome;
      step.update(approvalRequest, own, { outcome });
      for (const sent of stored.messages) update(step, { ...sent, id: own, request, outcome });
    }
    if (known && !item.open) requestOfApproval.set(step, others);
  }

  function update(step: Step, job: Job): void {
    if (job.receipt !== undefined && channels.some(({ name, update }) => name === job.channel && update))
      step.run(UPDATE, job);
  }

  function settled(step: Step, name: string, job: Job, output: unknown): void {
    const { id, channel, request } = job;
    const { messages = [], outcome } = step.item(approvalRequest, id)?.data ?? {};
    const isTo = (recipient: string | undefined) => (sent: z.output<typeof message>) =>
      sent.channel === channel && sent.recipient === recipient;
    if (name === FIND && !outcome) {
      const fresh = ((output ?? []) as string[]).filter((recipient) => !messages.some(isTo(recipient)));
      step.update(approvalRequest, id, {
        messages: [...messages, ...fresh.map((recipient) => ({ channel, recipient }))],
      });
      for (const recipient of fresh) step.run(ASK, { id, channel, request, recipient });
    } else if (name === ASK) {
      // Somebody who was passed over may be able to decide after an escalation.
      const receipt = output ?? undefined;
      const asked = receipt === undefined ? [] : [{ channel, recipient: job.recipient ?? "", receipt }];
      step.update(approvalRequest, id, {
        messages: [...messages.filter((sent) => !isTo(job.recipient)(sent)), ...asked],
      });
      if (outcome) update(step, { ...job, receipt, outcome });
    }
  }

  return {
    name: "approvalChannels",
    items: [approvalRequest],
    effects: {
      [FIND]: effectOf("read", async (channel, { request }) => recipientsIn(await channel.to(request))),
      [ASK]: effectOf("once", (channel, { recipient = "", request }, context) =>
        channel.ask(recipient, request, context),
      ),
      [UPDATE]: effectOf("idempotent", async (channel, { receipt, request, outcome }) => {
        if (outcome) await channel.update?.(receipt, request, outcome);
      }),
    },
    on: {
      "effect.settled"(step, event) {
        const { name, input, output } = (event as Extract<RuntimeEvent, { type: "effect.settled" }>).data;
        if (name === FIND || name === ASK) settled(step, name, input as Job, output);
      },
    },
    onItems(step, changes) {
      for (const change of changes) if (change.item.kind === "approval") approvalChanged(step, change);
    },
  };
}

function recipientsIn(given: readonly string[] = []): string[] {
  if (Array.isArray(given) && given.length <= MAX_RECIPIENTS && given.every((one) => typeof one === "string" && one))
    return [...new Set(given)];
  throw new EffectError(`An approval channel's \`to\` must give a list of up to ${MAX_RECIPIENTS} recipients.`);
}
