import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { promisify } from "node:util";
import { parseAllDocuments } from "yaml";

export const CHART = "deploy/helm/troupe";
export const required = { image: { repository: "example.test/troupe" }, app: "src/app.ts", secretName: "troupe" };

/** Runs a program with none of the caller's settings, so that it cannot reach a cluster of theirs. */
export function run(program, args, input = "", env = {}) {
  const running = promisify(execFile)(program, args, { env: { PATH: process.env.PATH, KUBECONFIG: devNull, ...env } });
  running.child.stdin.on("error", () => {}).end(input);
  return running;
}

export async function render(values = {}, release = "demo") {
  const args = ["template", release, CHART, "--namespace", "agents", "--values", "-"];
  const { stdout: text } = await run("helm", args, JSON.stringify({ ...required, ...values }));
  const objects = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
  const find = (kind, component) => objects.find((o) => o.kind === kind && o.metadata.name.endsWith(`-${component}`));
  const pod = (component) => (find("Deployment", component) ?? find("StatefulSet", component)).spec.template.spec;
  return { text, objects, find, pod };
}

/** A container's variables and arguments as Kubernetes would fill them in. `secrets` is keyed by "name/key". */
export function launch({ containers: [container] }, secrets, podName) {
  const env = {};
  const expand = (text) => text.replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole);
  for (const { name, value, valueFrom } of container.env) {
    const secret = valueFrom?.secretKeyRef;
    env[name] = secret ? secrets[`${secret.name}/${secret.key}`] : valueFrom ? podName : expand(value);
    if (env[name] === undefined) throw new Error(`Nothing supplies ${name}.`);
  }
  return { env, args: container.args?.map(expand) };
}
