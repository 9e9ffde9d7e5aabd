import { type ReactNode, useEffect } from "react";
import type { Ref } from "../address.ts";
import { cast, enterWith } from "../identity/credentials.ts";
import { Brand } from "../identity/door.tsx";
import { useViewer, ViewerScope } from "../identity/viewer.tsx";
import { Button, Failure } from "../parts/basics.tsx";
import { Outcomes } from "../parts/outcomes.tsx";
import { ThemeButton } from "../parts/theme.tsx";
import { SceneContext } from "../session/context.ts";
import { LiveView, Status, useLive } from "../session/live.tsx";
import { label } from "../words.ts";

const MOST_PANES = 4;

/** Several people's views at once, each under their own token. It is for trying an app out. */
export function SideBySide(): ReactNode {
  const link = cast();
  useEffect(() => {
    document.title = "Side by side · Troupe";
  }, []);
  const panes = link
    .getAll("pane")
    .slice(0, MOST_PANES)
    .map((pane) => {
      const [agent = "", session = "", token = ""] = pane.split("/").map(decodeURIComponent);
      return { pane, of: { agent, session }, token };
    });
  return (
    <div className="troupe">
      <header>
        <Brand />
        <h1>Each column shows what one person may see and do.</h1>
        <div className="row">
          {link.getAll("token").map((token) => (
            <ViewerScope key={token} token={async () => token} refused={() => null}>
              <Entrance token={token} />
            </ViewerScope>
          ))}
          <ThemeButton />
        </div>
      </header>
      <main className="panes">
        {panes.map(({ pane, of, token }) => (
          <ViewerScope
            key={pane}
            token={async () => token}
            refused={(error) => (
              <div className="pane">
                <Failure error={error} />
              </div>
            )}
          >
            <Pane of={of} suggestion={link.get("say") ?? undefined} />
          </ViewerScope>
        ))}
      </main>
    </div>
  );
}

function Entrance({ token }: { token: string }): ReactNode {
  const enter = (): void => {
    history.pushState(null, "", "#/");
    enterWith(token);
  };
  return <Button onClick={enter}>Open as {useViewer().me.roles.join(" and ")}</Button>;
}

function Pane({ of, suggestion }: { of: Ref; suggestion?: string }): ReactNode {
  const { me } = useViewer();
  const { live, scene } = useLive(of);
  const title = me.roles.map(label).join(", ");
  return (
    <section className="pane" aria-label={title}>
      <header className="row">
        <h2>{title}</h2>
        <span className="muted">{me.sub}</span>
        <span className="push" />
        <Status live={live} />
      </header>
      <Outcomes />
      <SceneContext value={scene}>
        <LiveView live={live} suggestion={suggestion} />
      </SceneContext>
    </section>
  );
}
