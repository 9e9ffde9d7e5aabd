import { PassThrough } from "node:stream";
import { Artifact, type StreamResponse, type Task } from "@a2a-js/sdk";
import { itemNumber } from "../../agent/engine.ts";
import { type Conversation, problemFor } from "../conversation/conversation.ts";
import { REPLY, readTask, replyIn, type TaskSource } from "./task.ts";

type Payload = NonNullable<StreamResponse["payload"]>;

/** A task, and the open conversation with its session. */
export interface Followed {
  readonly conversation: Conversation;
  readonly source: TaskSource;
  readonly seq: number;
}

/** The task as it stands, then the agent's words as they are written, and last its other artifacts and its status. */
export async function* follow({
  conversation,
  source,
  seq,
}: Followed): AsyncGenerator<StreamResponse, void, undefined> {
  const { task, firstItem, ended: isOver } = await readTask(source, seq);
  yield { payload: { $case: "task", value: task } };
  if (isOver) return;
  const ids = { taskId: task.id, contextId: task.contextId, metadata: undefined };
  const events = new PassThrough({ objectMode: true });
  const emit = (payload: Payload): boolean => events.write({ payload });
  const textOf = ({ artifacts }: Task): string =>
    artifacts.find(({ artifactId }) => artifactId === REPLY)?.parts[0]?.content?.value ?? "";
  let shown = textOf(task);
  const show = (text: string, lastChunk: boolean): void => {
    if (text === shown && (!lastChunk || text === "")) return;
    const append = shown !== "" && text.startsWith(shown);
    const artifact = Artifact.fromJSON({
      artifactId: REPLY,
      name: REPLY,
      parts: [{ text: append ? text.slice(shown.length) : text }],
    });
    emit({ $case: "artifactUpdate", value: { ...ids, artifact, append, lastChunk } });
    shown = text;
  };
  conversation.onFrame = () => {
    const text = conversation.draft || replyIn(conversation.view.items.filter(({ id }) => itemNumber(id) >= firstItem));
    if (text) show(text, false);
  };
  conversation.onFrame({ type: "reset" });
  const finish = async (): Promise<void> => {
    await conversation.rest().finally(() => {
      conversation.onFrame = () => {};
    });
    const last = await readTask(source, seq);
    show(textOf(last.task), last.ended);
    for (const artifact of last.task.artifacts.filter(({ artifactId }) => artifactId !== REPLY))
      emit({ $case: "artifactUpdate", value: { ...ids, artifact, append: false, lastChunk: true } });
    emit({ $case: "statusUpdate", value: { ...ids, status: last.task.status } });
    events.end();
  };
  finish().catch((error: unknown) => events.destroy(problemFor(source, error)));
  yield* events;
}
