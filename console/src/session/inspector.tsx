import { EventSourceParserStream } from "eventsource-parser/stream";
import { ScanSearch } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import type { Client } from "troupe-runtime/client";
import { sessionPath } from "../address.ts";
import { Action } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Badge } from "../parts/basics.tsx";
import { useSettings } from "../settings.ts";
import { fieldsOf } from "../words.ts";
import { useScene } from "./context.ts";

const WITH_DATA: Schema = {
  type: "object",
  properties: { data: { type: "boolean", title: "Also send the data of items and events" } },
};

interface Inspection {
  readonly page: Window;
  readonly origin: string;
  readonly data: boolean;
}

async function feed(
  client: Client,
  route: string,
  { page, origin, data }: Inspection,
  signal: AbortSignal,
): Promise<void> {
  const { body } = await client.fetch("GET", route, { query: { data }, signal });
  const events = (body as ReadableStream<BufferSource>)
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  for (
    let read = await events.read();
    !read.done && !page.closed && read.value.event !== "end";
    read = await events.read()
  ) {
    page.postMessage(JSON.parse(read.value.data), origin);
  }
  await events.cancel();
}

/** Opens the Stately inspector and feeds it while this session's page is open. The inspector never sees a token. */
export function InspectButton(): ReactNode {
  const { client, audits } = useViewer();
  const { inspectorUrl } = useSettings();
  const route = `${sessionPath(useScene().of)}/inspect`;
  const [inspection, setInspection] = useState<Inspection>();
  const [status, setStatus] = useState<string>();

  useEffect(() => {
    if (!inspection) return;
    let running = new AbortController();
    // The inspector greets again when it is reloaded, and then needs the feed from its start.
    function greeted({ source, origin, data }: MessageEvent): void {
      if (
        !inspection ||
        source !== inspection.page ||
        origin !== inspection.origin ||
        fieldsOf(data).type !== "@statelyai.connected"
      )
        return;
      running.abort();
      running = new AbortController();
      const { signal } = running;
      setStatus("Inspecting");
      const ended = (): void => void (signal.aborted || setStatus("Inspection ended"));
      feed(client, route, inspection, signal).then(ended, ended);
    }
    addEventListener("message", greeted);
    return () => {
      removeEventListener("message", greeted);
      running.abort();
    };
  }, [client, route, inspection]);

  async function start(options: unknown): Promise<void> {
    const { origin } = new URL(inspectorUrl);
    const page = open(inspectorUrl);
    if (!page) throw new Error("The browser blocked the inspector's window. Allow pop-ups for this site.");
    setStatus("Waiting for the inspector");
    setInspection({ page, origin, data: fieldsOf(options).data === true });
  }
  return (
    <>
      {status && <Badge state={status} tone="plain" />}
      <Action
        title="Inspect"
        icon={<ScanSearch />}
        confirm
        schema={audits ? WITH_DATA : undefined}
        run={start}
        description={`Opens the Stately inspector at ${inspectorUrl}, and sends it this session's charts, states and event types.`}
      />
    </>
  );
}
