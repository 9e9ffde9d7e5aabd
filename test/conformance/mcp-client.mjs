// The client that the conformance suite tests: a real agent, whose model calls every tool that it is offered.
import { setTimeout as delay } from "node:timers/promises";
import { auth, ClientCredentialsProvider, PrivateKeyJwtProvider } from "@modelcontextprotocol/client";
import { defineAgent } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

/** An app's own OAuth provider, whose person agrees at once. */
function codeFlow() {
  const kept = { client: given.client_id && { client_id: given.client_id, client_secret: given.client_secret } };
  const redirectUrl = "http://127.0.0.1/callback";
  const provider = {
    redirectUrl,
    clientMetadataUrl:
      scenario === "auth/basic-cimd" ? "https://conformance-test.local/client-metadata.json" : undefined,
    clientMetadata: { client_name: "troupe", redirect_uris: [redirectUrl] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => Object.assign(kept, { client }),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => Object.assign(kept, { tokens }),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => Object.assign(kept, { verifier }),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => Object.assign(kept, { discovery }),
    async redirectToAuthorization(page) {
      const { searchParams } = new URL((await fetch(page, { redirect: "manual" })).headers.get("location"));
      await auth(provider, {
        serverUrl: url,
        authorizationCode: searchParams.get("code"),
        iss: searchParams.get("iss") ?? undefined,
      });
    },
  };
  return provider;
}

function authOf() {
  const {
    client_id: clientId,
    client_secret: clientSecret,
    private_key_pem: privateKey,
    signing_algorithm: algorithm,
  } = given;
  if (scenario === "auth/client-credentials-jwt") return new PrivateKeyJwtProvider({ clientId, privateKey, algorithm });
  if (scenario === "auth/client-credentials-basic") return new ClientCredentialsProvider({ clientId, clientSecret });
  return scenario.startsWith("auth/") ? codeFlow() : undefined;
}

const model = scriptedModel(({ tools, messages }) => {
  if (messages.at(-1).role !== "user" || tools.length === 0) return "Done.";
  const wanted = given.toolCalls?.map(({ name, arguments: input }) => ({ name: `s__${name}`, input }));
  return {
    calls: wanted ?? tools.map(({ name }) => ({ name, input: name === "s__add_numbers" ? { a: 2, b: 3 } : {} })),
  };
});
const mcp = { s: { url, auth: authOf(), listTimeout: "20s", tools: { "*": {} } } };
const stage = await createStage(defineAgent({ name: "a", model, instructions: "Help.", mcp }));
const user = stage.as("user");

/** The person says yes where a yes is needed, and leaves the rest to the defaults. */
async function converse() {
  await user.send({ type: "message", data: { text: "Go." } });
  for (let view = await user.view(); view.state !== "idle" && view.state !== "failed"; view = await user.view()) {
    const question = view.items.find(({ kind, state }) => kind === "question" && state === "pending");
    const confirms = question?.view.answer === "boolean" && !question.view.question.includes("If you decline");
    if (question)
      await user.send({
        item: question.id,
        ...(confirms ? { type: "answer", data: { value: true } } : { type: "decline" }),
      });
    else await delay(50);
  }
  return (await user.items("toolCall")).some(({ state }) => state === "succeeded");
}

// The request that sends a person to sign in fails, and the next one has the token.
for (let tries = 1; !(await converse()) && scenario.startsWith("auth/") && tries < 3; tries++) await delay(1_100);
await stage.close();
