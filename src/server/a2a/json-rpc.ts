/** A2A's JSON-RPC binding. This module loads the official SDK, so it is itself loaded only when needed. */
import { AgentCard } from "@a2a-js/sdk";
import {
  A2A_ERROR_CODE,
  A2AError,
  JsonRpcRequestMalformedError,
  JsonRpcTaskNotFoundError,
  toJsonRpcError,
} from "@a2a-js/sdk/errors";
import { JsonRpcTransportHandler, ServerCallContext, validateVersion } from "@a2a-js/sdk/server";
import { Problem, writeJson } from "../../agent/engine.ts";
import { EventStream } from "../../http/event-stream.ts";
import { path } from "../../http/path.ts";
import type { Call } from "../../http/route.ts";
import { parseJson } from "../request.ts";
import { cardOf, servedAgent } from "./card.ts";
import { TaskRequests } from "./task-requests.ts";

type RpcCall = Call<unknown, unknown, Buffer>;

export async function answerRpc(call: RpcCall, agent: string): Promise<Response | EventStream> {
  const { runtime, caller, baseUrl, headers, sending } = call;
  const definition = await servedAgent(runtime, caller, agent);
  const endpoint = baseUrl + path`/v1/agents/${agent}/a2a`;
  const card = AgentCard.fromJSON(
    cardOf({ name: agent, endpoint, usesTokens: call.mountedAt === undefined }, definition),
  );
  let body: Record<string, unknown>;
  try {
    body = Object(parseJson(call.body));
  } catch (error) {
    if (!(error instanceof Problem && error.code === "invalid_request")) throw error;
    return jsonOf({ jsonrpc: "2.0", id: null, error: { code: A2A_ERROR_CODE.PARSE_ERROR, message: error.message } });
  }
  const id = ["string", "number"].includes(typeof body.id) ? body.id : null;
  /** Throws what is for HTTP to say, such as "try again", and what the caller must not read. */
  const refusal = (error: unknown): object => ({ jsonrpc: "2.0", id, error: toJsonRpcError(protocolErrorOf(error)) });

  // The SDK puts a `tenant` from the request's parameters in this context. Nothing here reads it: the caller has one.
  const context = new ServerCallContext({ requestedVersion: String(headers["a2a-version"] ?? "1.0") });
  const requests = new TaskRequests({ runtime, caller, definition, card, baseUrl, trace: sending.trace });
  call.request().signal.addEventListener("abort", () => requests.close());
  try {
    validateVersion(context.requestedVersion, card, "JSONRPC");
    const answer = await new JsonRpcTransportHandler(requests).handle(body, context);
    if (requests.failure !== undefined) throw requests.failure;
    if (!(Symbol.asyncIterator in answer)) return jsonOf(answer);
    // A refusal of the request itself comes before the first event, and is then a plain answer.
    const first = await answer.next();
    const errorEvent = ({ message }: Problem): object => ({
      jsonrpc: "2.0",
      id,
      error: toJsonRpcError(new Error(message)),
    });
    return new EventStream(
      (sink) => {
        sink.send(first.value);
        void (async () => {
          for await (const event of answer) sink.send(event);
        })().then(
          () => sink.end(),
          (problem: Problem) => sink.end(problem),
        );
        return () => requests.close();
      },
      { errorEvent },
    );
  } catch (error) {
    requests.close();
    return jsonOf(refusal(error));
  }
}

function jsonOf(answer: object): Response {
  return new Response(writeJson(answer), { headers: { "content-type": "application/json" } });
}

function protocolErrorOf(error: unknown): Error {
  if (error instanceof A2AError) return error;
  if (!(error instanceof Problem) || error.status === 403 || error.status === 429 || error.status >= 500) throw error;
  const { message } = error;
  return error.code === "not_found"
    ? new JsonRpcTaskNotFoundError({ message })
    : new JsonRpcRequestMalformedError({ message });
}
