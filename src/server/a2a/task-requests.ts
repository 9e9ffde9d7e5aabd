/** A2A's methods, for one request of one caller. */

import type {
  AgentCard,
  CancelTaskRequest,
  GetTaskRequest,
  SendMessageRequest,
  StreamResponse,
  SubscribeToTaskRequest,
  Task,
} from "@a2a-js/sdk";
import {
  JsonRpcPushNotificationNotSupportedError,
  JsonRpcTaskNotCancelableError,
  JsonRpcUnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler } from "@a2a-js/sdk/server";
import { Problem, shortDigest } from "../../agent/engine.ts";
import { Conversation } from "../conversation/conversation.ts";
import { answersIn, contentOf, userMessageOf } from "./incoming.ts";
import { readTask, type TaskSource } from "./task.ts";
import { parseTaskId } from "./task-span.ts";
import { type Followed, follow } from "./task-stream.ts";

type Served = Omit<TaskSource, "session"> & { readonly card: AgentCard };

const ended = (): Error =>
  new JsonRpcUnsupportedOperationError({
    message: "This task has ended. Send its `contextId` alone to begin another.",
  });
const noPushes = (): Promise<never> => Promise.reject(new JsonRpcPushNotificationNotSupportedError());

export class TaskRequests implements A2ARequestHandler {
  /** What a method threw. The SDK would pass any error's words on to the caller, so the route answers in its place. */
  failure: unknown;
  readonly #served: Served;
  #conversation: Conversation | undefined;

  constructor(served: Served) {
    this.#served = served;
  }

  close(): void {
    this.#conversation?.close();
  }

  getAgentCard = async (): Promise<AgentCard> => this.#served.card;
  getAuthenticatedExtendedAgentCard = this.getAgentCard;
  createTaskPushNotificationConfig = noPushes;
  getTaskPushNotificationConfig = noPushes;
  listTaskPushNotificationConfigs = noPushes;
  deleteTaskPushNotificationConfig = noPushes;
  listTasks = (): Promise<never> =>
    Promise.reject(
      new JsonRpcUnsupportedOperationError({ message: "List the agent's sessions through the HTTP API." }),
    );

  sendMessage(request: SendMessageRequest): Promise<Task> {
    return this.#answer(async () => {
      const { conversation, source, seq } = await this.#submit(request);
      const { returnImmediately, historyLength } = request.configuration ?? {};
      if (!returnImmediately) await conversation.rest();
      return (await readTask(source, seq, historyLength)).task;
    });
  }

  getTask({ id, historyLength }: GetTaskRequest): Promise<Task> {
    return this.#answer(async () => {
      const { session, seq } = parseTaskId(id);
      return (await readTask(this.#source(session), seq, historyLength)).task;
    });
  }

  cancelTask({ id }: CancelTaskRequest): Promise<Task> {
    return this.#answer(async () => {
      const { session, seq } = parseTaskId(id);
      const source = this.#source(session);
      if ((await readTask(source, seq)).ended) throw new JsonRpcTaskNotCancelableError({ message: "It has ended." });
      await source.runtime.ask(
        source.caller,
        source.session,
        { type: "cancel" },
        { key: `a2a:cancel:${seq}`, limit: 0 },
      );
      return (await readTask(source, seq)).task;
    });
  }

  async *sendMessageStream(request: SendMessageRequest): AsyncGenerator<StreamResponse, void, undefined> {
    yield* follow(await this.#submit(request));
  }

  async *resubscribe({ id }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const { session, seq } = parseTaskId(id);
    const source = this.#source(session);
    if ((await readTask(source, seq)).ended) throw ended();
    yield* follow({ conversation: await this.#open(source), source, seq });
  }

  async #answer(work: () => Promise<Task>): Promise<Task> {
    try {
      return await work();
    } catch (error) {
      this.failure = error;
      throw error;
    } finally {
      this.close();
    }
  }

  #source(session: string): TaskSource {
    return { ...this.#served, session: { agent: this.#served.definition.name, session } };
  }

  async #open(source: TaskSource, start?: object): Promise<Conversation> {
    this.#conversation = new Conversation(source);
    await this.#conversation.open(start);
    return this.#conversation;
  }

  async #submit({ message }: SendMessageRequest): Promise<Followed> {
    if (!message?.messageId || message.messageId.length > 200 || message.parts.length === 0)
      throw new Problem("invalid_request", "Send a `message` with `parts`, and a `messageId` of up to 200 characters.");
    const { messageId, contextId } = message;
    const content = contentOf(message);
    if (message.taskId) {
      const { session, seq } = parseTaskId(message.taskId);
      const source = this.#source(session);
      const reading = await readTask(source, seq);
      if (contextId && contextId !== session) throw new Problem("invalid_request", "The task is in another context.");
      if (reading.ended) throw ended();
      const answers = answersIn(content, reading.prompts);
      const conversation = await this.#open(source);
      for (const [prompt, event] of answers)
        await conversation.answer(prompt, event, `a2a:${messageId}:${prompt.item}`);
      if (answers.length === 0) await conversation.say(userMessageOf(source.session, messageId, content));
      return { conversation, source, seq };
    }
    const { runtime, caller, definition } = this.#served;
    // The first message names its context, so a retry of it finds the same session.
    const source = this.#source(contextId || `a2a-${shortDigest(JSON.stringify([caller.sub, messageId]), 32)}`);
    const input = definition.input ? content.data[0] : undefined;
    const rest = input === undefined ? content : { ...content, data: content.data.slice(1) };
    const onlyStarts = input !== undefined && Object.values(rest).every(({ length }) => length === 0);
    const said = onlyStarts ? undefined : userMessageOf(source.session, messageId, rest);
    if (input !== undefined) await runtime.start(caller, source.session, input);
    const conversation = await this.#open(source, {});
    return { conversation, source, seq: said ? (await conversation.say(said)).seq : 1 };
  }
}
