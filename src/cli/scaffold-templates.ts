const APP = `import { defineAgent, defineApp, type Model, openaiModel, tool } from "troupe-runtime";
import { z } from "zod";

export function supportAgent(model: Model) {
  return defineAgent({
    name: "support",
    model,
    instructions: "Help customers with their orders. Refund an order when they ask.",
    roles: {
      customer: { sessions: "own", chat: true },
      manager: { sessions: "all", chat: true },
      shop: { sessions: "all" },
    },
    events: { orderChanged: { from: ["shop"], data: z.object({ note: z.string() }) } },
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        approval: { from: ["manager"], expiresAfter: "3d", invalidatedBy: ["orderChanged"] },
        // Call your payment system here, and pass it the idempotencyKey of the second argument.
        run: async ({ orderId }) => \`Order \${orderId} was refunded.\`,
      }),
    },
  });
}

/** Plays the model until OPENAI_API_KEY is set. */
const standIn: Model = {
  name: "stand-in",
  async generate({ messages }) {
    const { role, text } = messages.at(-1) ?? { role: "user", text: "" };
    if (role === "tool") return { text };
    const orderId = /refund order (\\d+)/i.exec(text)?.[1];
    if (!orderId) return { text: 'I am a stand-in, since OPENAI_API_KEY is not set. Try "Refund order 7".' };
    const call = { id: \`call_\${messages.length}\`, name: "refund", arguments: JSON.stringify({ orderId }) };
    return { text: "", toolCalls: [call] };
  },
};

const model = process.env.OPENAI_API_KEY ? openaiModel(process.env.OPENAI_MODEL ?? "gpt-5-mini") : standIn;

export default defineApp({ agents: [supportAgent(model)] });

export function welcome({ command }: { command: string }): string {
  return \`In another terminal, in this folder, ask for a refund and then approve it:
  \${command} send support first message "Refund order 7" --wait
  \${command} show support first --role manager
  \${command} send support first approve --item i3 --role manager --wait

Or talk to it:
  \${command} chat support\`;
}
`;

const TEST = `import assert from "node:assert/strict";
import { test } from "node:test";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { supportAgent } from "./app.ts";

test("a refund waits for a manager, also across a restart", async (t) => {
  const model = scriptedModel([{ calls: [{ name: "refund", input: { orderId: "7" } }] }, "Done."]);
  const stage = await createStage(supportAgent(model));
  t.after(() => stage.close());

  assert.equal((await stage.as("customer").say("Refund order 7")).state, "waiting");
  await stage.restart();
  const approval = await stage.as("manager").item("approval", "pending");
  await stage.as("manager").ask({ type: "approve", item: approval.id });

  assert.equal(model.requests.at(-1)?.messages.at(-1)?.text, "Order 7 was refunded.");
});
`;

const TSCONFIG = `{
  "compilerOptions": {
    "target": "ES2023",
    "module": "preserve",
    "types": ["node"],
    "strict": true,
    "allowImportingTsExtensions": true,
    "skipLibCheck": true,
    "noEmit": true
  }
}
`;

const DOCKERFILE = `# Run npm install first, for package-lock.json. Then: docker build -t app .
FROM node:24-slim
ENV NODE_ENV=production TROUPE_HOST=0.0.0.0 TROUPE_PORT=7700 TROUPE_DATA=/data
RUN install -d -o node -g node /data
WORKDIR /app
COPY package.json package-lock.json *.tgz ./
RUN npm ci --omit=dev --ignore-scripts
COPY . .
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7700
# No npm or shell in between, so that SIGTERM reaches the node and it drains.
ENTRYPOINT ["node", "node_modules/troupe-runtime/dist/cli/main.js"]
# A cluster node needs NATS_URL, REDIS_URL or TROUPE_POSTGRES_URL, and a key for tokens.
# For one process on its own, run "dev app.ts --no-reload" with a volume at /data.
CMD ["serve", "app.ts"]
`;

/** Written unless the project has its own. */
export const CONTAINER_TEMPLATES: Readonly<Record<string, string>> = {
  Dockerfile: DOCKERFILE,
  ".dockerignore": "node_modules\n.git\n.troupe\n.env*\n",
};

/** The files that `troupe init` writes. */
export const TEMPLATES: Readonly<Record<string, string>> = {
  "app.ts": APP,
  "app.test.ts": TEST,
  "tsconfig.json": TSCONFIG,
};
