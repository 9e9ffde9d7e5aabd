import type { ReactNode } from "react";
import { agentLink, type Ref, sessionLink } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Notice } from "../parts/basics.tsx";
import { Page, Tabs } from "../parts/page.tsx";
import { Charts } from "../session/charts.tsx";
import { SceneContext } from "../session/context.ts";
import { DelegationTree } from "../session/delegation.tsx";
import { InspectButton } from "../session/inspector.tsx";
import { LiveView, Status, useLive } from "../session/live.tsx";
import { SessionMenu } from "../session/menu.tsx";
import { Timeline } from "../session/timeline.tsx";
import { label } from "../words.ts";

const TABS = ["live", "timeline", "statecharts", "delegation"];

export function SessionPage({ of, tab: asked = "live" }: { of: Ref; tab?: string }): ReactNode {
  const { operates, oversees } = useViewer();
  const { live, scene } = useLive(of);
  const { session } = live;
  const tabs = oversees && session ? TABS : [];
  const tab = tabs.includes(asked) ? asked : "live";
  const above = [
    ["Agents", "#/agents"],
    [label(of.agent), agentLink(of.agent)],
  ] as const;
  return (
    <SceneContext value={scene}>
      <Page
        title={of.session}
        above={above}
        shape={oversees ? (tab === "live" ? "filled" : undefined) : "filled narrow"}
        controls={
          <>
            <Status live={live} />
            {session && operates && <InspectButton />}
            {session && <SessionMenu session={session} />}
          </>
        }
      >
        <Tabs base={sessionLink(of)} tabs={tabs} current={tab} />
        {session?.fork && (
          <Notice>
            This is a fork of <a href={sessionLink({ ...of, session: session.fork.session })}>{session.fork.session}</a>
            , from position {session.fork.at}. It never acts on the world.
          </Notice>
        )}
        {session?.can.includes("retryEvent") && (
          <Notice tone="bad">
            An event could not be applied. Retry or dismiss it under <a href="#/attention">Attention</a>.
          </Notice>
        )}
        {tab === "live" && <LiveView live={live} />}
        {session && tab === "timeline" && <Timeline latest={session.seq} />}
        {session && tab === "statecharts" && <Charts agent={of.agent} session={session} />}
        {session && tab === "delegation" && <DelegationTree session={session} loadOlder={live.loadOlder} />}
      </Page>
    </SceneContext>
  );
}
