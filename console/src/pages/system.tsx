import type { ReactNode } from "react";
import { useViewer } from "../identity/viewer.tsx";
import { Page, Tabs } from "../parts/page.tsx";
import { Budgets } from "../system/budgets.tsx";
import { Erasure } from "../system/erasure.tsx";
import { Nodes } from "../system/nodes.tsx";
import { ActsRecord } from "../system/record.tsx";

export function SystemPage({ tab = "" }: { tab?: string }): ReactNode {
  const tabs: Readonly<Record<string, ReactNode>> = {
    ...(useViewer().operates && { nodes: <Nodes />, budgets: <Budgets />, erasure: <Erasure /> }),
    record: <ActsRecord />,
  };
  const names = Object.keys(tabs);
  const current = names.includes(tab) ? tab : (names[0] as string);
  return (
    <Page title="System">
      <Tabs base="#/system" tabs={names} current={current} />
      {tabs[current]}
    </Page>
  );
}
