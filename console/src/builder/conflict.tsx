import type { ReactNode } from "react";
import type { DefinitionDetails } from "../../../src/app/builder/shapes.ts";
import { Button, Loaded } from "../parts/basics.tsx";
import { type Change, Changes, changesBetween, placeOf, withChanges } from "../parts/changes.tsx";
import type { Edit, Editing } from "./use-edit.ts";
import { useVersion } from "./versions.tsx";

const overlap = (a: Change, b: Change): boolean => a.path.every((part, at) => (b.path[at] ?? part) === part);

/** Shown when a colleague has published or rolled back since the edit began. It keeps both people's work. */
export function Conflict({ editing, details }: { editing: Editing; details: DefinitionDetails }): ReactNode {
  const { edit, replace } = editing;
  const { name, live = 0, latest, document = {} } = details;
  const version = useVersion(name, edit.basedOnLive);
  const query = edit.basedOnLive === 0 ? { data: { document: { name } }, error: null } : version;
  return (
    <section className="card" aria-label="Changed meanwhile">
      <h2>Version {live} has gone live since your edit began</h2>
      <Loaded<{ document: object }> query={query}>
        {({ document: base }) => {
          const [theirs, mine] = [changesBetween(base, document), changesBetween(base, edit.document)];
          const merged = withChanges(document, mine) as Edit["document"];
          const overruled = changesBetween(document, merged).filter((change) =>
            theirs.some((other) => overlap(change, other)),
          );
          return (
            <>
              <Changes changes={theirs} from="When you began" to={`Version ${live}`} />
              {overruled.length > 0 && (
                <p>
                  You changed these too, and yours will stand: {overruled.map(({ path }) => placeOf(path)).join(", ")}.
                </p>
              )}
              <div>
                <Button
                  look="primary"
                  onClick={() => replace({ document: merged, basedOn: latest, basedOnLive: live })}
                >
                  Apply my edits to version {live}
                </Button>
              </div>
            </>
          );
        }}
      </Loaded>
    </section>
  );
}
