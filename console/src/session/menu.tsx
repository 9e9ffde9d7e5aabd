import { Ellipsis } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { SessionView } from "troupe-runtime/client";
import { Action } from "../forms/action.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Button, Dialog } from "../parts/basics.tsx";
import { recordActions } from "./checkpoints.tsx";
import { useScene } from "./context.ts";
import { actionOf } from "./controls.tsx";
import { HOUSEKEEPING } from "./live.tsx";

/** What is done to a session as a whole, and seldom. */
export function SessionMenu({ session }: { session: SessionView }): ReactNode {
  const scene = useScene();
  const [open, setOpen] = useState(false);
  const viewer = useViewer();
  const events = session.can
    .filter((type) => HOUSEKEEPING.includes(type) && !type.endsWith("Event"))
    .map((type) => actionOf(scene, type));
  const actions = [...events, ...recordActions(viewer, scene.of)];
  if (actions.length === 0) return null;
  return (
    <>
      <Button onClick={() => setOpen(true)}>
        <Ellipsis /> Manage
      </Button>
      {open && (
        <Dialog title="Manage this session" onClose={() => setOpen(false)}>
          {(close) => (
            <>
              {actions.map((action) => (
                <div className="option controls" key={action.title}>
                  <p className="muted">{action.description}</p>
                  <Action {...action} />
                </div>
              ))}
              <div>
                <Button onClick={close}>Close</Button>
              </div>
            </>
          )}
        </Dialog>
      )}
    </>
  );
}
