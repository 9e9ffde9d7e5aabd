import { table } from "../../http/terminal.ts";
import type { Duration } from "../../machines/duration.ts";
import { type CliCommand, command, jsonArgument, listArgument } from "../command.ts";

export const nodeCommands: readonly CliCommand[] = [
  command({
    usage: "init [folder]",
    summary: "Write a small typed app with a test. It runs with no API key.",
    async run({ args, print }) {
      const { scaffold } = await import("../scaffold.ts");
      const { files, steps } = scaffold(args.folder ?? ".");
      print({ files }, `Wrote ${files.join(", ")}.\n\nNext:\n  ${steps.join("\n  ")}`);
    },
  }),
  command({
    usage: "dev <app>",
    summary: "Run an app durably in one process, on the embedded store. It reloads when its files change.",
    options: { "--no-reload": "Keep the code that it started with." },
    async run({ args, options, print }) {
      const { runDev } = await import("../dev.ts");
      const { url, data, advice } = await runDev(args.app, options.reload !== false);
      print({ url, data }, `Troupe is serving ${args.app} at ${url}\nIts data is in ${data}\n\n${advice}`);
    },
  }),
  command({
    usage: "serve <app>",
    summary: "Run one node of a cluster, on Redis and NATS.",
    options: {
      "--roles <roles>": "Some of api,actors,workers. The default is all.",
      "--queues <names>": "The queues that its worker serves, with commas between. The default is all.",
    },
    async run({ args, options }) {
      const { runNode } = await import("../running.ts");
      await runNode(args.app, listArgument(options.roles), listArgument(options.queues));
    },
  }),
  command({
    usage: "doctor",
    summary: "Check a cluster's settings, its Redis and its NATS.",
    async run({ print }) {
      const [{ diagnoseCluster }, { diagnoseKeys }] = await Promise.all([
        import("../../runtime/cluster/doctor.ts"),
        import("../doctor.ts"),
      ]);
      const findings = [await diagnoseKeys(), ...(await diagnoseCluster(process.env))];
      print({ findings }, table(findings.map(({ level, check, message }) => [level, check, message])));
      if (findings.some(({ level }) => level === "fail")) process.exitCode = 1;
    },
  }),
  command({
    usage: "token",
    summary: "Print a token, signed with TROUPE_JWT_SECRET or else the secret of the local `troupe dev`.",
    options: {
      "--role <roles...>": "Its roles. Repeat the flag, or put commas between.",
      "--sub <name>": "Whose it is. The default is dev.",
      "--tenant <name>": "The default is default.",
      "--claims <json>": "More claims, as a JSON object.",
      "--expires <duration>": "How long it lasts. The default is 12h.",
    },
    async run({ options, print }) {
      const [{ signToken }, { signingKeys }] = await Promise.all([
        import("../../server/keys.ts"),
        import("../local.ts"),
      ]);
      const { role = [], sub = "dev", tenant, expires } = options;
      const roles = listArgument(role.join()) ?? [];
      if (roles.length === 0) throw new Error("Say which role the token has, such as --role user.");
      const claims = jsonArgument("--claims", options.claims) ?? {};
      if (typeof claims !== "object" || Array.isArray(claims)) throw new Error("--claims must be a JSON object.");
      const identity = { sub, roles, tenant, claims: { ...claims }, expiresIn: expires as Duration | undefined };
      const token = await signToken(identity, signingKeys());
      print({ token }, token);
    },
  }),
];
