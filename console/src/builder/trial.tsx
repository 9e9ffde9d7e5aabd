import { FlaskConical } from "lucide-react";
import type { ReactNode } from "react";
import type { Ref } from "../address.ts";
import { Empty } from "../parts/basics.tsx";
import { SceneContext } from "../session/context.ts";
import { LiveView, useLive } from "../session/live.tsx";

/** A chat with a draft. `children` are the button that starts one, and its refusal. */
export function Trial({ of, children }: { of: Ref | undefined; children: ReactNode }): ReactNode {
  return (
    <section className="card trial" aria-label="Trial">
      <header className="row controls">
        <h2>Try it</h2>
        <span className="push" />
        {children}
      </header>
      {of ? (
        <Chat key={of.session} of={of} />
      ) : (
        <Empty icon={FlaskConical} title="Chat with the draft">
          No tool really runs, and you decide its approvals yourself.
        </Empty>
      )}
    </section>
  );
}

function Chat({ of }: { of: Ref }): ReactNode {
  const { live, scene } = useLive(of);
  return (
    <SceneContext value={scene}>
      <LiveView live={live} />
    </SceneContext>
  );
}
