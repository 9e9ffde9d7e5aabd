import type { z } from "zod";
import { checkOptions, checkSchema, type Duration, toMs } from "../engine.ts";
import { type AnyEventData, buildTool, type Tool, type ToolOptions } from "../tool.ts";
import type { InputSchema, OutputOf } from "./schema.ts";

const DEFAULT_TIMEOUT = "5m";
const OPTIONS = ["description", "input", "output", "timeout", "approval", "topics", "visibleTo"];

export interface ClientToolOptions<Schema, Output> {
  readonly input: Schema;
  /** What the client must answer with. An answer that does not fit is refused, and the call waits on. */
  readonly output?: z.ZodType<Output>;
  /** How long the call waits for the client. The default is five minutes. */
  readonly timeout?: Duration;
}

/**
 * Declares a tool that the requester's own client, such as their browser, carries out. Once the call has passed the
 * gate it is `awaitingClient`, and that person sends it the event `result`, with `{ output }` or `{ error }`.
 *
 * @example
 * const locate = clientTool({
 *   description: "Find out where the person is.",
 *   input: z.object({}),
 *   output: z.object({ city: z.string() }),
 * });
 */
export function clientTool<
  const Schema extends InputSchema,
  Output = unknown,
  const Role extends string = never,
  const Event extends string = never,
  Data = AnyEventData,
>(
  config: ClientToolOptions<Schema, Output> &
    Pick<ToolOptions<OutputOf<Schema>, Role, Event, Data>, "description" | "approval" | "topics" | "visibleTo">,
): Tool<NoInfer<Role>, NoInfer<Event>, OutputOf<Schema>, Output, Data>;
export function clientTool(config: ClientToolOptions<unknown, unknown> & ToolOptions<unknown, string, string>): Tool {
  const owner = `The client tool "${String(config?.description).slice(0, 40)}"`;
  checkOptions(owner, config, OPTIONS);
  const { output, timeout = DEFAULT_TIMEOUT, ...rest } = config;
  checkSchema(`${owner}: \`output\``, output);
  toMs(timeout, `${owner}: the timeout`);
  return buildTool({ ...rest, client: { output, timeout } });
}
