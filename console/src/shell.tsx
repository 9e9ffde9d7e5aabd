import { Blocks, Bot, Inbox, LogOut, type LucideIcon, SearchX, Server, TriangleAlert } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { usePlace } from "./address.ts";
import { Brand } from "./identity/door.tsx";
import { useViewer, type Viewer } from "./identity/viewer.tsx";
import { AgentPage } from "./pages/agent.tsx";
import { AgentsPage } from "./pages/agents.tsx";
import { AttentionPage } from "./pages/attention.tsx";
import { InboxPage } from "./pages/inbox.tsx";
import { SessionPage } from "./pages/session.tsx";
import { SystemPage } from "./pages/system.tsx";
import { Button, Empty, Loading } from "./parts/basics.tsx";
import { Boundary } from "./parts/boundary.tsx";
import { useLiveList } from "./parts/lists.tsx";
import { onDemand } from "./parts/on-demand.tsx";
import { Outcomes } from "./parts/outcomes.tsx";
import { Page } from "./parts/page.tsx";
import { ThemeButton } from "./parts/theme.tsx";
import { label } from "./words.ts";

const Builder = onDemand(() => import("./builder/builder.tsx"));

interface Area {
  readonly name: string;
  readonly icon: LucideIcon;
  /** Whether its name is also that of a list, whose length the menu shows. */
  readonly counted?: true;
  offered(viewer: Viewer): boolean;
  page(path: readonly string[]): ReactNode;
}

const takesPart = ({ me }: Viewer): boolean =>
  me.roles.some((role) => !["operator", "auditor", "builder"].includes(role));
const operates = (viewer: Viewer): boolean => viewer.operates;

const AREAS: readonly Area[] = [
  { name: "inbox", icon: Inbox, counted: true, offered: takesPart, page: () => <InboxPage /> },
  {
    name: "agents",
    icon: Bot,
    offered: (viewer) => viewer.oversees || takesPart(viewer) || !viewer.builds,
    page: agentsArea,
  },
  { name: "attention", icon: TriangleAlert, counted: true, offered: operates, page: () => <AttentionPage /> },
  {
    name: "builder",
    icon: Blocks,
    offered: ({ oversees, builds }) => oversees || builds,
    page: ([name, tab]) => <Builder fallback={<Loading />} name={name} tab={tab} />,
  },
  { name: "system", icon: Server, offered: (viewer) => viewer.oversees, page: ([tab]) => <SystemPage tab={tab} /> },
];

function agentsArea([agent, tab, session, sessionTab]: readonly string[]): ReactNode {
  if (agent === undefined) return <AgentsPage />;
  if (tab === "sessions" && session)
    return <SessionPage key={`${agent}/${session}`} of={{ agent, session }} tab={sessionTab} />;
  return <AgentPage key={agent} name={agent} tab={tab} />;
}

const COUNTED_UP_TO = 20;

function Count({ list }: { list: string }): ReactNode {
  const { entries = [], more } = useLiveList(list, COUNTED_UP_TO);
  return (
    entries.length > 0 && (
      <span className="count">
        {entries.length}
        {more && "+"}
      </span>
    )
  );
}

function DeadEnd({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <Page title={title}>
      <Empty icon={SearchX} title="There is nothing to show">
        {children}
      </Empty>
    </Page>
  );
}

export function Shell({ signOut }: { signOut?(): void }): ReactNode {
  const viewer = useViewer();
  const offered = AREAS.filter((area) => area.offered(viewer));
  const [name = offered[0]?.name, ...rest] = usePlace().path;
  const area = AREAS.find((other) => other.name === name);
  const main = useRef<HTMLElement>(null);
  const pageKey = [name, rest[0], rest[2]].join("/");
  useEffect(() => {
    if (!pageKey || document.activeElement !== document.body) return;
    // The link that led here has gone, and with it the keyboard's place.
    main.current?.focus();
    main.current?.scrollTo(0, 0);
  }, [pageKey]);
  const { sub, roles, claims } = viewer.me;
  return (
    <div className="shell">
      <header className="side">
        <button type="button" className="button skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <Brand />
        <nav className="menu" aria-label="Main">
          {offered.map((other) => (
            <a key={other.name} href={`#/${other.name}`} aria-current={other === area ? "page" : undefined}>
              <other.icon />
              {label(other.name)}
              {other.counted && <Count list={other.name} />}
            </a>
          ))}
        </nav>
        <div className="account">
          <div>
            <p title={sub}>
              <strong>{typeof claims?.name === "string" ? claims.name : sub}</strong>
            </p>
            <p className="muted small" title={roles.join(", ")}>
              {roles.map(label).join(", ")}
            </p>
          </div>
          <ThemeButton />
          {signOut && (
            <Button look="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
              <LogOut />
            </Button>
          )}
        </div>
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a keyboard must be able to reach it */}
      <main ref={main} tabIndex={0}>
        <Outcomes />
        <Boundary key={pageKey} fallback={<DeadEnd title="This page failed">Reload it to try again.</DeadEnd>}>
          {area?.page(rest) ?? <DeadEnd title="No such page">Choose one from the menu.</DeadEnd>}
        </Boundary>
      </main>
    </div>
  );
}
