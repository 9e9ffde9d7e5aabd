import { Power } from "lucide-react";
import type { ReactNode } from "react";
import type { SwitchedOff } from "../../../src/features/policy/switches.ts";
import { Action } from "../forms/action.tsx";
import { useRead, useViewer } from "../identity/viewer.tsx";

interface Target {
  readonly agent: string;
  readonly capability?: string;
}

/** Returns how to find who switched something off, if anybody did. */
export function useSwitches(): (target: Target) => SwitchedOff | undefined {
  const { data } = useRead<{ off: SwitchedOff[] }>("/v1/switches", { enabled: useViewer().oversees, everyMs: 3_000 });
  return ({ agent, capability }) => data?.off.find((off) => off.agent === agent && off.capability === capability);
}

export function Switch(target: Target): ReactNode {
  const { client, operates } = useViewer();
  const isOff = useSwitches()(target) !== undefined;
  if (!operates) return null;
  const set = (on: boolean, data: unknown): Promise<unknown> =>
    client.request("POST", "/v1/switches", { body: { ...target, on, ...(data as object) } });
  if (isOff) return <Action key="on" title="Switch on" icon={<Power />} run={() => set(true, {})} />;
  return (
    <Action
      title="Switch off"
      look="danger"
      subject={`${target.agent}/${target.capability}`}
      icon={<Power />}
      run={(data) => set(false, data)}
      description={
        target.capability
          ? `No session can call ${target.capability} until it is switched on again.`
          : "Every run of this agent pauses, on every node, until it is switched on again."
      }
      schema={{ type: "object", properties: { reason: { type: "string", maxLength: 500 } } }}
    />
  );
}
