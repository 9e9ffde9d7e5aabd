/** A run waits out a provider's outage, and one that fails on a model call goes on the attention list. */
import { post } from "../../agent/assignments/assignment.ts";
import { backoffMs, type Duration, type EffectFailure, type Step, toMs } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { OUTAGE_WAITS } from "../../agent/model-effect.ts";
import type { ModelFailureDetail } from "../../agent/models/failure.ts";
import { defineModelWait, type ModelFailure, type ModelWait, modelFailure } from "./items.ts";

const BACKOFF = { firstMs: 5_000, maxMs: 60_000 };
/** Time beyond this between two tries was spent in a pause or with the node down, and does not count as waiting. */
const MAX_TRY_MS = 15 * 60_000;

/** The ids of the open items, so that a turn with no trouble looks nothing up. */
const trouble = memory<{ readonly wait?: string; readonly failure?: string } | undefined>("modelTrouble", undefined);

export interface OutageSetup {
  readonly agent: string;
  readonly model: string;
  /** The roles that see the wait, and may cut it short. */
  readonly controllers: readonly string[];
  readonly waitForModel?: Duration;
}

export function outagesFeature({ agent, model, controllers, waitForModel = "1h" }: OutageSetup): Feature {
  const maxWaitMs = toMs(waitForModel, `Agent "${agent}": \`waitForModel\``);
  const modelWait = defineModelWait(controllers);
  const openWait = (step: Step): { id: string; data: ModelWait } | undefined => {
    const id = trouble.get(step)?.wait;
    const item = id === undefined ? undefined : step.item(modelWait, id);
    return item?.open ? item : undefined;
  };

  return {
    name: OUTAGE_WAITS,
    items: [modelWait, modelFailure],
    beforeTurn(step) {
      const { failure } = trouble.get(step) ?? {};
      if (failure !== undefined) {
        step.tell(modelFailure, failure, { type: "clear" });
        trouble.set(step, undefined);
      }
      const wait = openWait(step);
      // A person may have skipped the wait.
      if (wait) step.tell(modelWait, wait.id, { type: "retry" });
      return wait && true;
    },
    afterTurn(step) {
      const wait = openWait(step);
      if (wait) step.tell(modelWait, wait.id, { type: "recover" });
      if (trouble.get(step)) trouble.set(step, undefined);
    },
    onRunEnd(step, _, { outcome }) {
      const { wait, failure } = trouble.get(step) ?? {};
      // A run can end with no further turn, as when the person whom it is for is removed.
      if (wait !== undefined) step.tell(modelWait, wait, { type: "withdraw" });
      if (failure !== undefined && outcome !== "failed") step.tell(modelFailure, failure, { type: "clear" });
    },
    onTurnFailed(step, failure) {
      const detail = failure.detail as ModelFailureDetail | undefined;
      const about = describe(failure, detail, model, step.now);
      const wait = openWait(step);
      const canPass = failure.code === "transient" && about.cause !== "bad_reply";
      const next = canPass && nextTry(step, about, wait?.data, maxWaitMs, detail?.retryAfterMs);
      if (next) {
        if (wait) step.tell(modelWait, wait.id, { type: "failedAgain", data: next });
        else trouble.set(step, { wait: step.add(modelWait.create(next)) });
        return "retry";
      }
      if (wait) step.tell(modelWait, wait.id, { type: "giveUp" });
      // A child's failure is its parent's to deal with, and resuming the child would be no remedy.
      trouble.set(step, post.get(step)?.lineage ? undefined : { failure: step.add(modelFailure.create(about)) });
      return undefined;
    },
  };
}

function describe(
  { code, message }: EffectFailure,
  detail: ModelFailureDetail | undefined,
  model: string,
  since: number,
): ModelFailure {
  if (detail) return { model: detail.model, cause: detail.reason, message, since, providerSaid: detail.providerSaid };
  // Anything else that was thrown may hold anything.
  return { model, cause: code, message: code === "error" ? "The model call failed unexpectedly." : message, since };
}

/** Nothing once the run has waited for as long as it may. */
function nextTry(
  { now, address, seq }: Step,
  failure: ModelFailure,
  before: ModelWait | undefined,
  maxWaitMs: number,
  askedMs = 0,
): ModelWait | undefined {
  const sinceLastMs = before ? Math.min(now, before.retryAt + MAX_TRY_MS) - before.failedAt : 0;
  const waitedMs = (before?.waitedMs ?? 0) + Math.max(0, sinceLastMs);
  if (waitedMs >= maxWaitMs) return undefined;
  const tries = (before?.tries ?? 0) + 1;
  const seed = `${address.tenant} ${address.agent} ${address.session} ${seq}`;
  const ownMs = backoffMs(tries, BACKOFF, seed);
  // Runs that were all told the same `Retry-After` must not all come back at that instant.
  const delayMs = Math.min(askedMs > ownMs ? askedMs + ownMs / 2 : ownMs, maxWaitMs - waitedMs);
  return { ...failure, since: before?.since ?? now, tries, waitedMs, failedAt: now, retryAt: now + Math.ceil(delayMs) };
}
