import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { type Browser, chromium } from "playwright-core";
import { findChromium } from "./chromium-program.ts";

// Found on import, so that a first download does not count against a test's time.
const { command, env } = findChromium();

/** A headless Chromium that can reach this machine and nothing else. */
export function launchChromium(): Promise<Browser> {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: command, env, args });
}

export function axeSource(): string {
  return readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");
}
