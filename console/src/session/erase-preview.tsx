import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { type Ref, sessionPath } from "../address.ts";
import { useViewer } from "../identity/viewer.tsx";
import { Loaded } from "../parts/basics.tsx";
import { SessionNames } from "../parts/session-names.tsx";

/** Lists every session that erasing this one takes with it. */
export function ErasePreview({ of }: { of: Ref }): ReactNode {
  const { client } = useViewer();
  const query = useQuery({
    queryKey: ["erasure", of],
    staleTime: "static",
    gcTime: 0,
    queryFn: ({ signal }) =>
      client.request<{ erased: Ref[] }>("DELETE", sessionPath(of), { query: { dryRun: true }, signal }),
  });
  return <Loaded query={query}>{({ erased }) => <SessionNames title="Will be erased" of={erased} />}</Loaded>;
}
