/** Which failures may be the fault of a turn's content, and which parts of it are then worth testing. */
import type { Turn } from "../../agent/feature.ts";
import { isOutage, ModelDownError } from "../../agent/models/circuit-breaker.ts";
import { ModelError } from "../../agent/models/model.ts";
import { type Part, partsOf } from "./parts.ts";

/** From this size on, a refusal that gives no cause may be an overflow in words that are not known. */
const LARGE_CHARS = 4_000;
/** Every this many failed tries in an outage, the turn's files are tested. */
const TRIES_PER_TEST = 4;

export interface Suspicion {
  readonly parts: readonly Part[];
  /** Whether an error is the same failure again. */
  symptom(error: unknown): boolean;
  /** The failure may also come by chance, so a finding is tested a second time. */
  readonly confirms?: boolean;
  /** If no part is refused by itself and the whole is, the whole is too long. */
  readonly mayOverflow?: boolean;
  /** These parts go even if none is refused by itself. */
  readonly lastResort?: boolean;
}

const isRefusal = (error: unknown): boolean =>
  error instanceof ModelError && error.kind === "rejected" && /^(content|filtered|request)$/.test(error.reason);
const isOverflow = (error: unknown): boolean => error instanceof ModelError && error.kind === "too_long";
const isServerFault = (error: unknown): boolean =>
  isOutage(error) && error.reason === "outage" && !(error instanceof ModelDownError);

/** `failures` is how many turns in a row have failed before this one. */
export function suspicionOf(turn: Turn, error: ModelError, failures: number): Suspicion | undefined {
  const hasFiles = turn.blocks.some(({ files }) => files?.length);
  const files = (): Part[] => (hasFiles ? partsOf(turn).filter(({ kind }) => kind === "file") : []);
  if (isRefusal(error)) {
    const size = turn.blocks.flatMap(({ messages }) => messages).reduce((sum, { text }) => sum + text.length, 0);
    const mayOverflow = error.reason === "request" && size >= LARGE_CHARS;
    // Most other refusals are about the app's settings. Those fail the run at once, and are searched only if they recur.
    const likely = error.reason === "content" || mayOverflow || (error.reason === "request" && hasFiles);
    return likely || failures > 0 ? { parts: partsOf(turn), symptom: isRefusal, mayOverflow } : undefined;
  }
  if (isOverflow(error)) {
    // Compaction can neither shorten a file nor summarise one that the model has not seen.
    const parts = files().filter(({ isNew }) => isNew);
    return parts.length > 0 ? { parts, symptom: isOverflow, lastResort: failures > 0 } : undefined;
  }
  // Some servers answer a file that they cannot read with an error of their own, which looks like an outage.
  const isDue = failures > 0 && failures % TRIES_PER_TEST === 0;
  return isDue && hasFiles && isServerFault(error)
    ? { parts: files(), symptom: isServerFault, confirms: true }
    : undefined;
}
