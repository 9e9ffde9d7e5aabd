import type { Client } from "troupe-runtime/client";
import { agentLink, type Ref, sessionLink, sessionPath } from "../address.ts";
import type { ActionProps } from "../forms/action.tsx";
import type { Viewer } from "../identity/viewer.tsx";
import { saveAnswer } from "../parts/download.ts";
import { fieldsOf } from "../words.ts";
import { ErasePreview } from "./erase-preview.tsx";

export function forkAction(client: Client, of: Ref, at?: number): ActionProps {
  return {
    title: at === undefined ? "Fork" : "Fork from here",
    description: "Start a new session from this one's history. A fork never acts on the world.",
    schema: {
      type: "object",
      properties: {
        session: { type: "string", title: "The fork's ID" },
        model: { type: "string", description: "One of the app's fork models." },
      },
    },
    async run(data) {
      const fork = await client.request<Ref>("POST", `${sessionPath(of)}/forks`, { body: { ...fieldsOf(data), at } });
      location.assign(sessionLink(fork));
    },
  };
}

/** What operators and auditors can do with a session's records. */
export function recordActions({ client, operates, audits }: Viewer, of: Ref): ActionProps[] {
  if (of.agent.startsWith("_")) return [];
  const route = sessionPath(of);
  const download: ActionProps = {
    title: "Export",
    description: "Download the whole session, content included.",
    run: () => saveAnswer(client, `${route}/export`, `${of.agent}-${of.session}.ndjson`),
  };
  const erase: ActionProps = {
    title: "Erase",
    look: "danger",
    preview: <ErasePreview of={of} />,
    description: "Remove it for good, with its forks and the sessions that it delegated to.",
    schema: {
      type: "object",
      required: ["reason"],
      properties: { reason: { type: "string", description: "It stays on record, so name no person." } },
    },
    async run(data) {
      await client.request("DELETE", route, { query: data as { reason: string } });
      location.assign(agentLink(of.agent));
    },
  };
  return [...(audits ? [download] : []), ...(operates ? [forkAction(client, of), erase] : [])];
}
