/** A server checks its tools' input itself, but nobody should be asked to approve a call that it is bound to refuse. */
import { hash } from "node:crypto";
import { type Schema, Validator } from "@cfworker/json-schema";
import { readJson, writeExactJson } from "../../agent/engine.ts";
import type { ModelToolCall } from "../../agent/models/model.ts";
import type { Offer } from "./offers.ts";

/** Names a call by its tool and its input. */
export function callKey(name: string, input: unknown): string {
  return hash("sha256", writeExactJson([name, input]), "base64url");
}

/** The key of a call whose input breaks the server's schema, with the reason. Nothing if it fits or cannot be checked. */
export function misfitOf({ name, arguments: text }: ModelToolCall, { remote }: Offer): [string, string] | undefined {
  try {
    // Rounding does no harm here: it changes no type, and this copy goes nowhere.
    const { errors } = new Validator(structuredClone(remote.inputSchema) as Schema, "2020-12", false).validate(
      JSON.parse(text),
    );
    const reasons = errors.slice(0, 8).map(({ error }) => error);
    return errors.length > 0
      ? [callKey(name, readJson(text)), `The input is not valid: ${reasons.join(" ").slice(0, 1_000)}`]
      : undefined;
  } catch {
    return undefined;
  }
}
