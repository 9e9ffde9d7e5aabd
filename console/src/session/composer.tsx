import { useMutation } from "@tanstack/react-query";
import { Paperclip, SendHorizontal, X } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { sessionPath } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Failure } from "../parts/basics.tsx";
import { useScene } from "./context.ts";

export function Composer({ ready, suggestion = "" }: { ready: boolean; suggestion?: string }): ReactNode {
  const { of, agent, send } = useScene();
  const { client } = useViewer();
  const [text, setText] = useState(suggestion);
  const [files, setFiles] = useState<readonly File[]>([]);
  const picker = useRef<HTMLInputElement>(null);
  // A message whose answer was lost may have been stored, so sending it again repeats its key.
  const attempt = useRef<{ said: string; key: string }>(undefined);

  const upload = async (file: File): Promise<string> => {
    const options = {
      query: { name: file.name },
      body: file,
      headers: { "content-type": file.type || "application/octet-stream" },
    };
    return (await client.request<{ id: string }>("POST", `${sessionPath(of)}/artifacts`, options)).id;
  };
  // The text stays until it is stored, so that a refusal or a lost connection loses nothing.
  const sending = useMutation({
    async mutationFn() {
      const ids = await Promise.all(files.map(upload));
      const data = { text: text.trim(), files: ids.length > 0 ? ids : undefined };
      const said = JSON.stringify(data);
      if (attempt.current?.said !== said)
        attempt.current = { said, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
      await send({ type: "message", data }, { key: attempt.current.key });
      attempt.current = undefined;
      setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
      setFiles([]);
    },
  });
  const canSend = ready && text.trim() !== "" && !sending.isPending;
  const submit = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (canSend) sending.mutate();
  };

  return (
    <>
      <Failure error={sending.error} />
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
