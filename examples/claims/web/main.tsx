import { useState } from "react";
import { createRoot } from "react-dom/client";
import { createClient } from "troupe-runtime/client";
import { useList } from "troupe-runtime/react";
import { Claim } from "./claim.tsx";

const client = createClient({ url: "/troupe" });

function Inbox() {
  const { entries } = useList(client, "inbox");
  const [open, setOpen] = useState<string>();
  return (
    <>
      <h2>Waiting for you</h2>
      {entries?.length === 0 && <p>Nothing waits for you.</p>}
      {entries?.map(({ session, item }) => (
        <button type="button" key={`${session}/${item}`} onClick={() => setOpen(session)}>
          Open {session}
        </button>
      ))}
      {open && <Claim key={open} client={client} id={open} canWrite={false} />}
    </>
  );
}

const me = await client.me().catch(() => undefined);
createRoot(document.getElementById("root") as HTMLElement).render(
  me && (me.roles.includes("customer") ? <Claim client={client} id={`claim-of-${me.sub}`} canWrite /> : <Inbox />),
);
