import { tokenFor } from "../api.ts";

export const CHAT = "/v1/agents/refunds/chat";

/** The class behind `useChat`, with its state in memory. `sdk` is one version of the `ai` package. */
export async function openChat(sdk, url, role, { id = "test", who, hydrate, ...init } = {}) {
  const headers = { authorization: `Bearer ${await tokenFor(role, who)}` };
  const requests = [];
  const transport = new sdk.DefaultChatTransport({
    api: url + CHAT,
    headers,
    fetch(address, options) {
      if (options.body) requests.push(JSON.parse(options.body));
      return fetch(address, options);
    },
  });
  const history = () => fetch(`${url}${CHAT}/${id}`, { headers }).then((response) => response.json());
  const state = {
    status: "ready",
    messages: hydrate ? await sdk.validateUIMessages({ messages: await history() }) : [],
    pushMessage: (message) => void state.messages.push(structuredClone(message)),
    popMessage: () => void state.messages.pop(),
    replaceMessage: (index, message) => void state.messages.splice(index, 1, structuredClone(message)),
    snapshot: structuredClone.bind(globalThis),
  };
  const sendAutomaticallyWhen = (options) =>
    sdk.lastAssistantMessageIsCompleteWithApprovalResponses(options) ||
    sdk.lastAssistantMessageIsCompleteWithToolCalls(options);
  const chat = new (class extends sdk.AbstractChat {})({ id, transport, state, sendAutomaticallyWhen, ...init });
  return Object.assign(chat, {
    requests,
    history,
    lines: () => linesOf(chat.messages),
    part: (type) => chat.messages.flatMap(({ parts }) => parts).findLast((part) => part.type === type),
  });
}

export function linesOf(messages) {
  const describe = ({ type, text, state }) => (type === "text" ? text : `[${type}${state ? ` ${state}` : ""}]`);
  return messages.map(
    ({ role, parts }) =>
      `${role}: ${parts.flatMap((part) => (part.type === "step-start" ? [] : describe(part))).join(" ")}`,
  );
}
