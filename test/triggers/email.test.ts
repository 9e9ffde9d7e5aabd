import { once } from "node:events";
import hoodiecrow from "hoodiecrow-imap";
import { defineAgent, defineApp, newEmail } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { sharedServers } from "../support/cluster-nodes.ts";
import { stage } from "../support/stage.ts";

const mail = (subject, body = "Hello.", headers = "") =>
  `From: Ann <ann@acme.test>\r\nTo: claims@desk.test\r\nSubject: ${subject}\r\nMessage-ID: <same@acme.test>\r\n${headers}\r\n${body}\r\n`;

/** An IMAP server whose inbox already holds one message. */
async function startMailbox() {
  const old = { raw: mail("Old"), internaldate: "14-Sep-2020 21:22:28 -0300" };
  const imap = hoodiecrow({ plugins: ["IDLE"], storage: { INBOX: { messages: [old] }, "": { separator: "/" } } });
  const sockets = new Set();
  imap.server.on("connection", (socket) => sockets.add(socket)).listen(0, "127.0.0.1");
  await once(imap.server, "listening");
  const cut = () => [...sockets].map((socket) => socket.destroy());
  onTestFinished(() => {
    cut();
    imap.close();
  });
  const seen = [];
  const model = scriptedModel(() => "Noted.");
  const inbox = newEmail({
    url: `imap://testuser@127.0.0.1:${imap.server.address().port}`,
    password: "testpass",
    instruction: "Answer.",
    map: (email, { header }) => seen.push(email) > 0 && header("Auto-Submitted") === undefined,
  });
  const app = defineApp({ agents: [defineAgent({ name: "desk", model, instructions: "Help.", triggers: { inbox } })] });
  const subjects = () =>
    model.requests.map(({ messages }) => /subject\W+(\w+)/.exec(JSON.stringify(messages))[1]).sort();
  const deliver = (raw) => imap.appendMessage("INBOX", [], imap.formatInternalDate(new Date()), raw);
  return { app, seen, subjects, deliver, cut, folder: imap.getMailbox("INBOX") };
}

test("each new message starts one run, through a restart, a cut connection and a renumbering", async () => {
  const { app, seen, subjects, deliver, cut, folder } = await startMailbox();
  const s = await stage(app);
  const parts = [
    "Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\nCaf=C3=A9",
    'Content-Type: application/pdf\r\nContent-Disposition: attachment; filename="bill.pdf"\r\n\r\n%PDF',
  ];
  deliver(mail("A", `--b\r\n${parts.join("\r\n--b\r\n")}\r\n--b--`, "Content-Type: multipart/mixed; boundary=b\r\n"));
  deliver(mail("Away", "Back soon.", "Auto-Submitted: auto-replied\r\n"));
  await expect.poll(subjects).toEqual(["A"]);
  expect(seen[0]).toMatchObject({ from: "ann@acme.test", text: "Café", attachments: [{ name: "bill.pdf", size: 4 }] });

  cut();
  deliver(mail("B"));
  await s.restart();
  await expect.poll(subjects).toEqual(["A", "B"]);
  folder.uidvalidity++;
  for (const message of folder.messages) message.uid = folder.uidnext++;
  cut();
  deliver(mail("C"));
  await expect.poll(subjects).toEqual(["A", "B", "C"]);
  expect(folder.messages.flatMap(({ flags }) => flags)).not.toContain("\\Seen");
});

test("a server that is down stops no node, and a mailbox that could not work is refused", async () => {
  const inbox = newEmail({ url: "imap://me:secret@127.0.0.1:1", instruction: "Answer." });
  const s = await stage(
    defineAgent({ name: "desk", model: scriptedModel(["Hi."]), instructions: "Help.", triggers: { inbox } }),
  );
  expect((await s.as("user").say("Hello")).state).toBe("idle");
  for (const url of [undefined, "https://me:secret@127.0.0.1", "imaps://me@127.0.0.1"])
    expect(() => newEmail({ url, instruction: "Answer." })).toThrow(/^newEmail needs(?!.*secret)/);
});

describe("in a cluster", () => {
  const newCluster = sharedServers();

  test("two nodes read one mailbox, and each message starts one run", async () => {
    const { app, subjects, deliver } = await startMailbox();
    const { join } = newCluster(app);
    await join();
    await join();
    for (const subject of "ABCD") deliver(mail(subject));
    await expect.poll(subjects).toEqual([..."ABCD"]);
    deliver(mail("E"));
    await expect.poll(subjects).toEqual([..."ABCDE"]);
  });
});
