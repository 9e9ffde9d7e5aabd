/** Real model servers on the tiny model, each with a window of `WINDOW_TOKENS` and one thread. */
import { hash } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { fileURLToPath } from "node:url";
import type { workspace } from "../deploy/programs.ts";
import { condaProgram } from "../support/conda.ts";
import { findProgram } from "../support/server-programs.ts";
import { freePort } from "../support/servers.ts";
import { tinyModel } from "./tiny-model.ts";

type Workspace = ReturnType<typeof workspace>;

export const WINDOW_TOKENS = 4_096;
const here = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
const answers = (url: string) => (): Promise<boolean> =>
  fetch(url).then(
    ({ ok }) => ok,
    () => false,
  );

/** Resolves with its base URL. */
export async function startLlamaCpp({ folder, start }: Workspace): Promise<string> {
  const program = condaProgram("llama.cpp", "llama.cpp=*=cpu*", "llama-server");
  const [file, port] = [join(folder, "tiny.gguf"), await freePort()];
  writeFileSync(file, tinyModel());
  const args =
    `--offline --jinja --host 127.0.0.1 --port ${port} --ctx-size ${WINDOW_TOKENS} --parallel 1 --threads 1`.split(" ");
  const files = ["--model", file, "--chat-template-file", here("alternating.jinja")];
  await start(program, [...args, ...files], { HOME: folder }, answers(`http://127.0.0.1:${port}/health`));
  return `http://127.0.0.1:${port}/v1`;
}

const OLLAMA_TEMPLATE = `{{ if .Tools }}Tools: {{ .Tools }}
{{ end }}{{ range .Messages }}{{ if eq .Role "tool" }}<tool_response>{{ .Content }}</tool_response>
{{ else }}[{{ .Role }}]
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}</s>{{ end }}{{ end }}[assistant]
`;

/** Ollama calls its makers' servers by itself, so it runs where there is no network. Resolves with its base URL. */
export async function startOllama({ folder, start }: Workspace): Promise<string> {
  const program = condaProgram("ollama", "ollama=*=cpu*", "ollama");
  const socketPath = join(folder, "ollama.sock");
  const relay = createServer((socket) => pipeline(socket, connect(socketPath), socket, () => {})).unref();
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;

  const bwrap = findProgram("bwrap");
  const isolation = "--dev-bind / / --proc /proc --unshare-net --unshare-pid --die-with-parent".split(" ");
  const env = { HOME: folder, OLLAMA_CONTEXT_LENGTH: `${WINDOW_TOKENS}`, LD_LIBRARY_PATH: bwrap.env.LD_LIBRARY_PATH };
  const inside = [process.execPath, here("ollama-bridge.mjs"), program, socketPath];
  await start(bwrap.command, [...isolation, ...inside], env, answers(`${url}/api/version`));

  const model = tinyModel();
  const digest = `sha256:${hash("sha256", model)}`;
  const create = {
    model: "tiny",
    files: { "tiny.gguf": digest },
    template: OLLAMA_TEMPLATE,
    parameters: { num_thread: 1 },
    stream: false,
  };
  for (const [path, body] of [
    [`blobs/${digest}`, new Uint8Array(model)],
    ["create", JSON.stringify(create)],
  ] as const) {
    const response = await fetch(`${url}/api/${path}`, { method: "POST", body });
    if (!response.ok) throw new Error(`Ollama refused ${path}: ${await response.text()}`);
  }
  return `${url}/v1`;
}
