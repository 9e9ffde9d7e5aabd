import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import { agentLink, newSessionId, sessionLink, url } from "../address.ts";
import { Activity } from "../agent/activity.tsx";
import { Capabilities } from "../agent/capabilities.tsx";
import { Lessons, lessonsPath } from "../agent/lessons.tsx";
import { Runs } from "../agent/runs.tsx";
import { Search } from "../agent/search.tsx";
import { Sessions } from "../agent/sessions.tsx";
import { Switch, useSwitches } from "../agent/switches.tsx";
import { Triggers } from "../agent/triggers.tsx";
import { useAgent, useOutline, useRead, useViewer } from "../identity/viewer.tsx";
import { Button, Failure, Notice, Time } from "../parts/basics.tsx";
import { Page, Tabs } from "../parts/page.tsx";
import { Charts } from "../session/charts.tsx";
import { label } from "../words.ts";

export function AgentPage({ name, tab = "sessions" }: { name: string; tab?: string }): ReactNode {
  const { operates, oversees } = useViewer();
  const { data: agent, error } = useAgent(name);
  const outline = useOutline(name).data;
  const off = useSwitches()({ agent: name });
  const learns = useRead(lessonsPath(name), {
    query: { limit: 0 },
    enabled: agent?.events.message !== undefined,
  }).isSuccess;
  const isBuilt = useRead(url`/v1/builder/agents/${name}`, { enabled: oversees }).isSuccess;
  const tabs: Readonly<Record<string, ReactNode>> = {
    sessions: <Sessions agent={name} />,
    search: <Search agent={name} />,
    ...(operates && { activity: <Activity agent={name} />, runs: <Runs agent={name} /> }),
    ...(oversees && {
      capabilities: outline && <Capabilities outline={outline} />,
      statecharts: <Charts agent={name} />,
    }),
    ...(agent && (operates || agent.canStart) && { [operates ? "triggers" : "schedules"]: <Triggers agent={agent} /> }),
    ...(learns && { lessons: <Lessons agent={name} /> }),
  };
  const current = Object.hasOwn(tabs, tab) ? tab : "sessions";
  const facts = outline && [`Version ${outline.version}`, outline.model].filter(Boolean).join(" · ");
  const controls = (
    <>
      {isBuilt && (
        <a className="button" href={url`#/builder/${name}/versions`}>
          Versions
        </a>
      )}
      {outline?.switchable && <Switch agent={name} />}
      {agent?.canStart && (
        <Button look="primary" onClick={() => location.assign(sessionLink({ agent: name, session: newSessionId() }))}>
          <Plus /> New session
        </Button>
      )}
    </>
  );
  return (
    <Page
      title={label(name)}
      above={[["Agents", "#/agents"]]}
      note={[agent?.description, facts].filter(Boolean).join(" ")}
      controls={controls}
    >
      {off && (
        <Notice tone="bad">
          {off.by} switched this agent off, <Time at={off.at} />
          {off.reason ? `: ${off.reason}` : "."}
        </Notice>
      )}
      {error ? (
        <Failure error={error} />
      ) : (
        <>
          <Tabs base={agentLink(name)} tabs={Object.keys(tabs)} current={current} />
          {tabs[current]}
        </>
      )}
    </Page>
  );
}
