/** What a bubblewrap sandbox can see and reach. Whatever is not named here does not exist in it. */
import { dirname, join } from "node:path";

export const WORKSPACE = "/workspace";

/** Programs and their libraries. The rest of `/usr` is left out, since apps are often installed under it. */
const SYSTEM_PATHS = [
  ...["bin", "sbin", "lib", "lib64"].flatMap((folder) => [`/${folder}`, `/usr/${folder}`]),
  "/usr/libexec",
  "/usr/share",
  "/usr/local/bin",
  "/usr/local/lib",
  "/etc/alternatives",
  "/etc/ld.so.cache",
];

const BASE_ENV = { PATH: "/opt/node/bin:/usr/local/bin:/usr/bin:/bin", HOME: WORKSPACE, LANG: "C.UTF-8" };
const NOBODY = "65534";

export interface Isolation {
  /** The host folder that is the workspace. */
  readonly folder: string;
  /** Pairs of a host path and where it appears. */
  readonly readOnly: readonly (readonly [string, string])[];
  readonly env: Readonly<Record<string, string>> | undefined;
  /** The size of `/tmp` and of `/dev/shm`, which take memory. */
  readonly scratchBytes: number;
}

export function isolationArguments({ folder, readOnly, env, scratchBytes }: Isolation): string[] {
  const scratch = (path: string): string[] => ["--size", String(scratchBytes), "--tmpfs", path];
  return [
    // `--unshare-all` alone carries on without a user namespace where it cannot have one.
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"],
    ["--uid", NOBODY, "--gid", NOBODY, "--hostname", "sandbox", "--die-with-parent", "--new-session"],
    SYSTEM_PATHS.flatMap((path) => ["--ro-bind-try", path, path]),
    ["--ro-bind", process.execPath, "/opt/node/bin/node"],
    ["--ro-bind-try", join(dirname(process.execPath), "../lib"), "/opt/node/lib"],
    ["--proc", "/proc", "--dev", "/dev", ...scratch("/dev/shm"), ...scratch("/tmp")],
    readOnly.flatMap((pair) => ["--ro-bind", ...pair]),
    ["--bind", folder, WORKSPACE, "--chdir", WORKSPACE],
    ["/proc", "/dev", "/"].flatMap((path) => ["--remount-ro", path]),
    ["--clearenv", ...Object.entries({ ...BASE_ENV, ...env }).flatMap((pair) => ["--setenv", ...pair])],
  ].flat();
}
