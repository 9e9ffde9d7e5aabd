import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../../cli/program.ts";
import { launchChromium } from "../../console/browser.ts";
import { BOARD, pin, secret, startApi } from "../api.ts";

/** Stands in for the hosted page: it says that it is connected, as the library's receiver does, and lists what it gets. */
const STAND_IN = `<pre></pre><script>
addEventListener("message", ({ data }) => document.querySelector("pre").append(JSON.stringify(data)));
parent.postMessage({ type: "@statelyai.connected" }, "*");
</script>`;

test("`troupe inspect` feeds the inspector's page from a secret link on loopback", async () => {
  const { as, url } = await startApi();
  await as("guest").send(BOARD, pin("text", "the price"));
  const inspector = createServer((_, response) => response.setHeader("content-type", "text/html").end(STAND_IN));
  await once(inspector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => inspector.close().closeAllConnections());
  const TROUPE_INSPECTOR_URL = `http://127.0.0.1:${inspector.address().port}/`;
  const { node, run } = project({ TROUPE_URL: url, TROUPE_JWT_SECRET: secret, TROUPE_INSPECTOR_URL });
  expect(await run("inspect board b --data")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Only auditors"),
  });

  const relay = await node(["inspect", "board", "b"]);
  const [, link] = /Open (\S+)/.exec(relay.output.stdout);
  for (const path of ["/", "/feed", `/${"a".repeat(32)}/feed`])
    expect((await fetch(relay.url + path)).status).toBe(404);
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(link);
  await as("guest").send(BOARD, pin("more"));
  const received = () => page.frameLocator("iframe").locator("pre").textContent();
  await expect.poll(received).toContain("default/board/b/i2");
  expect(await received()).not.toContain("the price");
});
