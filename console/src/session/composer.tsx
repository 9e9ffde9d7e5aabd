import { Paperclip, SendHorizontal, X } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { useDraft } from "troupe-runtime/react";
import { sessionPath } from "../address.ts";
import { isDiscarded, isStored, useChange } from "../forms/change.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Failure } from "../parts/basics.tsx";
import { useScene } from "./context.ts";

export function Composer({ ready, suggestion = "" }: { ready: boolean; suggestion?: string }): ReactNode {
  const { of, agent, send } = useScene();
  const { client, outbox } = useViewer();
  const draftName = `message${sessionPath(of)}`;
  const [draft, setDraft] = useDraft<string>(outbox, draftName);
  const [offered, setOffered] = useState(suggestion);
  const text = draft ?? offered;
  const setText = (typed: string): void => {
    setOffered("");
    setDraft(typed || undefined);
  };
  const typedNow = (): string => (outbox.drafts.get(draftName) as string | undefined) ?? "";
  const [files, setFiles] = useState<readonly File[]>([]);
  const picker = useRef<HTMLInputElement>(null);

  const upload = async (file: File): Promise<string> => {
    const options = {
      query: { name: file.name },
      body: file,
      headers: { "content-type": file.type || "application/octet-stream" },
    };
    return (await client.request<{ id: string }>("POST", `${sessionPath(of)}/artifacts`, options)).id;
  };
  const uploading = useChange("Your upload", () => Promise.all(files.map(upload)));
  // The text leaves the draft as it enters the outbox, and comes back if it is refused.
  const sending = useChange("Your message", async (ids: readonly string[]) => {
    setText("");
    setFiles([]);
    const data = { text: text.trim(), files: ids.length > 0 ? ids : undefined };
    await send({ type: "message", data }).catch((error: unknown) => {
      if (!isDiscarded(error) && !isStored(error)) setText([text, typedNow()].filter(Boolean).join("\n"));
      throw error;
    });
  });
  const canSend = ready && text.trim() !== "" && !uploading.isPending;
  const submit = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (!canSend) return;
    if (files.length === 0) sending.mutate([]);
    else uploading.mutate(undefined, { onSuccess: (ids) => sending.mutate(ids) });
  };

  return (
    <>
      <Failure error={uploading.error ?? (isDiscarded(sending.error) ? null : sending.error)} />
      {files.length > 0 && (
        <div className="row">
          <span className="muted text">{files.map(({ name }) => name).join(", ")}</span>
          <Button look="quiet" aria-label="Remove the files" onClick={() => setFiles([])}>
            <X />
          </Button>
        </div>
      )}
      <form className="composer" onSubmit={submit}>
        <textarea
          aria-label="Message"
          placeholder="Write a message"
          rows={1}
          readOnly={uploading.isPending}
          value={text}
          onChange={({ target }) => setText(target.value)}
          onKeyDown={(event) =>
            event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing && submit(event)
          }
        />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            setFiles([...files, ...(target.files ?? [])]);
            target.value = "";
          }}
        />
        {agent?.items.artifact && (
          <Button look="quiet" aria-label="Attach files" onClick={() => picker.current?.click()}>
            <Paperclip />
          </Button>
        )}
        <Button type="submit" look="primary" disabled={!canSend}>
          <SendHorizontal /> Send
        </Button>
      </form>
    </>
  );
}
