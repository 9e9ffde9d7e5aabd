import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { act, sees, visit } from "./people.ts";
import { openShop } from "./shop.ts";

/** Greets as Stately's hosted page does, and keeps what it is sent. */
const STAND_IN = `<script>
window.heard = [];
addEventListener("message", ({ data }) => heard.push(data));
opener.postMessage({ type: "@statelyai.connected" }, "*");
</script>`;

test("the Inspect button feeds the inspector's window live, with no content and no token", async () => {
  const listener = createServer((_, response) => response.setHeader("content-type", "text/html").end(STAND_IN));
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void listener.close().closeAllConnections());
  const inspectorUrl = `http://127.0.0.1:${listener.address().port}/`;
  vi.stubEnv("TROUPE_INSPECTOR_URL", inspectorUrl);
  const shop = await openShop();
  await shop.ask("a", 'refund {"orderId":"private"}');

  const page = await visit(await shop.link("operator", "agents/refunds/sessions/a"), { hosts: [inspectorUrl] });
  const [inspector] = await Promise.all([page.waitForEvent("popup"), act(page, "Inspect")]);
  await sees(page, "Inspecting");
  const heard = () => inspector.evaluate("JSON.stringify(heard)");
  await expect.poll(heard).toContain("@xstate.actor");
  await shop.approve("a");
  await expect.poll(heard).toContain('"type":"approve"');
  expect(await heard()).not.toMatch(/private|eyJ/);
});
