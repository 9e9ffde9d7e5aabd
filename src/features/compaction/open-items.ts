/** What must outlast a summary is read from the session's records, so no summary can lose it. */

import { adminService, type EffectContext, type ItemRecord, stateName, writeJson } from "../../agent/engine.ts";
import { modelView } from "../../agent/model-view.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { shortened } from "./window.ts";

const MAX_DETAIL_CHARS = 600;

/** One line for each open item that the model may see. Details give way to `chars`; ids never do. */
export async function openItems({ runtime: gateway, address }: EffectContext, chars: number): Promise<string[]> {
  const admin = gateway.require(adminService);
  const reader = admin.reader(address);
  const { kinds } = await admin.definitionOf(address);
  const { records } = await reader.hot();
  const stored = await reader.parse(new Map([...records].filter(([name]) => /^i\d+$/.test(name))));
  const items = ([...stored.values()] as ItemRecord[]).sort((a, b) => a.seq - b.seq);
  const seen = items.flatMap((record) => {
    const item = { ...record, state: stateName(record.value) };
    const kind = kinds.get(item.kind);
    if (item.kind === "toolCall") {
      const { tool, input, approvals } = item.data as ToolCallData;
      return [{ item, label: `call of ${tool}`, approvals, detail: writeJson(input) }];
    }
    const detail = kind && modelView(kind as Parameters<typeof modelView>[0], item);
    return detail === undefined ? [] : [{ item, label: item.kind, approvals: undefined, detail }];
  });
  const each = Math.min(MAX_DETAIL_CHARS, Math.max(64, Math.floor(chars / seen.length)));
  return seen.map(({ item: { id, state, run, turn }, label, approvals, detail }) => {
    const ids = [run && `run ${run}`, turn && `turn ${turn}`, approvals && `approval ${approvals.join(" ")}`];
    return `- ${id}, ${label}, ${state} (${ids.filter(Boolean).join(", ")}): ${shortened(detail, each)}`;
  });
}
