import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";
import type { Lesson } from "./lesson.ts";

export const lessonCommands: readonly CliCommand[] = [
  command({
    usage: "lessons <agent>",
    summary: "List, add, edit, remove or share what an agent has learned for you.",
    options: {
      "--shared": "List the shared lessons.",
      "--text <text>": "Add this lesson or, with --edit, make it that lesson's text.",
      "--edit <id>": "The lesson to edit.",
      "--remove <id>": "The lesson to remove.",
      "--share <id>": "The lesson to send for review.",
      "--cursor <cursor>": "Go on from an earlier page.",
    },
    role: "starter",
    async run({ args: { agent }, options: { shared, text, edit, remove, share, cursor }, print, connect }) {
      if (edit && !text) throw new Error("--edit needs --text.");
      const client = await connect();
      const all = path`/v1/agents/${agent}/lessons`;
      if (text) await client.request(edit ? "PUT" : "POST", edit ? all + path`/${edit}` : all, { body: { text } });
      if (remove) await client.request("DELETE", all + path`/${remove}`);
      if (share) {
        const sent = await client.request<Lesson>("POST", all + path`/${share}/share`);
        return print(sent, `The shared lesson ${sent.id} is ${sent.status}.`);
      }
      const query = { scope: shared ? "shared" : "person", cursor };
      const page = await client.request<{ lessons: Lesson[]; next?: string }>("GET", all, { query });
      const rows = page.lessons.map((it) => [it.id, it.status, it.times, it.text]);
      const list = rows.length > 0 ? table([["LESSON", "STATUS", "TIMES", "TEXT"], ...rows]) : "No lessons.";
      print(page, page.next ? `${list}\nMore: --cursor ${page.next}` : list);
    },
  }),
];
