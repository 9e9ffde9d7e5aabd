import { afterAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./browser.ts";

export const WIDE = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 780 };

let browser: ReturnType<typeof launchChromium> | undefined;
afterAll(async () => (await browser)?.close());

/** One person's browser. The test fails if a page throws, breaks its policy, or asks a host that is not in `hosts`. */
export async function visit(link: string, { hosts = [], ...options } = {}) {
  browser ??= launchChromium();
  const context = await (await browser).newContext({ viewport: WIDE, locale: "en-US", ...options });
  context.setDefaultTimeout(30_000);
  const allowed = [link, ...hosts].map((url) => new URL(url).origin);
  const faults: string[] = [];
  context.on("request", (request) => {
    const { origin, search } = new URL(request.url());
    if (!allowed.includes(origin)) faults.push(`It asked for ${request.url()}`);
    if (/eyJ[\w-]+\.eyJ/.test(search)) faults.push(`A token is in the query of ${request.url()}`);
  });
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  const page = await context.newPage();
  await page.goto(link);
  return page;
}

export const button = (within, name: string) => within.getByRole("button", { name, exact: true });
export const card = (within, name: string) => within.getByRole("article", { name, exact: true });

/** Waits until the text is there. */
export async function sees(within, text: string | RegExp): Promise<void> {
  await expect(within.getByText(text).filter({ visible: true }).first().waitFor()).resolves.toBeUndefined();
}

export async function say(within, text: string): Promise<void> {
  await within.getByLabel("Message", { exact: true }).fill(text);
  await button(within, "Send").click();
}

/** Presses a button that asks for data, fills its form, and waits until that is accepted. */
export async function act(within, name: string, fields: Record<string, string> = {}): Promise<void> {
  await button(within, name).click();
  const dialog = within.getByRole("dialog", { name, exact: true });
  for (const [label, value] of Object.entries(fields)) {
    const input = dialog.getByLabel(label);
    const isChoice = await input.evaluate((element) => element.tagName === "SELECT");
    await (isChoice ? input.selectOption({ label: value }) : input.fill(value));
  }
  await button(dialog, name).click();
  await dialog.waitFor({ state: "detached" });
}

/** Decides what becomes of the changes that a page sends. Set `mode` on the result to change that. Reads always pass. */
export async function network(page, mode: "up" | "down" | "losesAnswers") {
  const changes = { mode };
  await page.route(/\/(events|top-up|versions)(\?|$)/, async (route) => {
    if (changes.mode === "up") return route.continue();
    if (changes.mode === "losesAnswers") await route.fetch().catch(() => {});
    return route.abort();
  });
  return changes;
}
