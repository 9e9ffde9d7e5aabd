import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import type { Client, ItemView, LiveState } from "../client/index.ts";
import { plain, safeJson } from "../http/terminal.ts";
import { messageOf } from "../machines/problem.ts";
import { type EventInput, ROOT } from "../machines/records.ts";
import { jsonArgument } from "./command.ts";
import { indented, messageIn, renderItem, renderSession } from "./rendering.ts";

const WORKING = ["idle", "thinking", "acting", "waiting"];

export interface ChatOptions {
  readonly agent: string;
  readonly session?: string;
  readonly input?: unknown;
  readonly json?: boolean;
}

/** Sends each line of standard input, and prints the session as it changes. Piped lines wait for their answers. */
export async function chat(client: Client, { agent, session: named, input, json }: ChatOptions): Promise<void> {
  const id = named ?? `chat-${randomBytes(4).toString("hex")}`;
  const session = client.session(agent, id);
  const [me, description] = await Promise.all([client.me(), client.agent(agent)]);
  if (input !== undefined) await session.start(input);
  else if (description.input && !named) throw new Error(`A session of ${agent} needs an input. Give it with --input.`);
  const interactive = process.stdin.isTTY && process.stdout.isTTY;
  console.error(plain(`Session ${id}, as ${me.sub} (${me.roles.join(", ")}).`));
  if (interactive) console.error("Type a message, or /EVENT [item] [JSON], such as /approve i3. Ctrl-D leaves.");

  const live = session.watch();
  const transcript = new Transcript(json ?? false);
  live.store.subscribe(({ context }) => transcript.show(context));
  await live.until(({ status }) => status === "live" || status === "missing");
  // The terminal has already shown what was typed.
  if (interactive) transcript.typist = me.sub;

  for await (const line of createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY })) {
    if (line.trim() === "") continue;
    try {
      const event = eventOf(line.trim());
      const { seq } = await (interactive ? session.send(event) : session.ask(event, { limit: 0 }));
      await live.until((state) => (state.session?.seq ?? 0) >= seq);
    } catch (error) {
      console.error(`troupe: ${plain(messageOf(error))}`);
      if (!interactive) process.exitCode = 1;
    }
  }
  live.close();
}

function eventOf(line: string): EventInput {
  const [, type, item, data] = /^\/([\w.:-]+)(?:\s+(i\d+))?(?:\s+(.+))?$/.exec(line) ?? [];
  return type
    ? { type, item, data: jsonArgument("The event's data", data) }
    : { type: "message", data: { text: line } };
}

/** Prints what is new in each state. A terminal cannot take text back, so a dropped answer is marked as such. */
class Transcript {
  readonly #json: boolean;
  readonly #seen = new WeakSet<ItemView>();
  readonly #printed = new Map<string, string>();
  #streaming: { readonly stream: string; readonly text: string } | undefined;
  /** The text that was streamed last, which its message need not repeat. */
  #streamed = "";
  #midLine = false;
  #note = "";
  typist: string | undefined;

  constructor(json: boolean) {
    this.#json = json;
  }

  show({ session, texts: provisional, status, error }: LiveState): void {
    // The others are the model's reasoning and the progress of tools.
    const texts = provisional.filter(({ item, channel }) => item === ROOT && channel === undefined);
    const fresh = (session?.items ?? []).filter((item) => !this.#seen.has(item));
    const current = texts.find(({ stream }) => stream === this.#streaming?.stream);
    const ended = this.#streaming && !current?.text.startsWith(this.#streaming.text);
    if (ended) this.#streaming = undefined;
    for (const item of fresh) this.#item(item);
    if (this.#json) return;
    if (ended && this.#streamed) this.#line("[that answer was dropped]");
    if (ended) this.#streamed = "";
    this.#tokens(this.#streaming ? current : texts[0]);

    const stopped = session && !WORKING.includes(session.state) ? renderSession(session) : "";
    const note = status === "reconnecting" ? "[reconnecting]" : status === "closed" && error ? error.message : stopped;
    if (note && note !== this.#note) this.#line(note);
    this.#note = note;
  }

  #item(item: ItemView): void {
    this.#seen.add(item);
    const line = this.#json ? safeJson(item) : renderItem(item);
    if (this.#printed.get(item.id) === line) return;
    this.#printed.set(item.id, line);
    const message = this.#json ? undefined : messageIn(item);
    if (message?.role === "assistant" && this.#streamed && message.text.startsWith(this.#streamed)) {
      this.#write(
        indented(message.text.slice(this.#streamed.length)) + (item.state === "sent" ? "" : ` (${item.state})`),
      );
      this.#streamed = "";
      this.#endLine();
    } else if (!this.typist || message?.from !== this.typist || item.state !== "sent") {
      this.#line(line);
    }
  }

  #tokens(text: LiveState["texts"][number] | undefined): void {
    const more = text?.text.slice(this.#streaming?.text.length ?? 0);
    if (!text || !more) return;
    this.#write((this.#midLine ? "" : "agent: ") + indented(more));
    this.#streaming = text;
    this.#streamed = text.text;
  }

  #line(text: string): void {
    this.#endLine();
    this.#write(text);
    this.#endLine();
  }

  #endLine(): void {
    if (this.#midLine) process.stdout.write("\n");
    this.#midLine = false;
  }

  #write(text: string): void {
    process.stdout.write(plain(text));
    this.#midLine = true;
  }
}
