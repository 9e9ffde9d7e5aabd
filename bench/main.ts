import { parseOptions } from "./options.ts";
import { install, isolated, rerunIsolated, useDataFolder } from "./prepare.ts";

const options = parseOptions();

if (options.report) {
  const { report } = await import("./report/report.ts");
  report(options.results);
  process.exit(0);
}

if (process.platform !== "linux") throw new Error("The benchmark reads /proc, so it runs on Linux only.");
if (!isolated) {
  install();
  useDataFolder(options.data);
}
// Loaded only now, because it needs what was just installed.
const { fetchServers, runAll } = await import("./run.ts");
fetchServers(options);
if (!isolated && !options.sharedNetwork) process.exit(await rerunIsolated());
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
process.exit((await runAll(options)) ? 0 : 1);
