import { ChevronRight } from "lucide-react";
import { Fragment, type ReactNode, useEffect } from "react";
import { label } from "../words.ts";

interface PageProps {
  readonly title: string;
  readonly note?: ReactNode;
  /** The pages above it, as name and link. */
  readonly above?: readonly (readonly [string, string])[];
  readonly controls?: ReactNode;
  readonly shape?: "narrow" | "filled" | "filled narrow";
  readonly children: ReactNode;
}

export function Page({ title, note, above, controls, shape, children }: PageProps): ReactNode {
  useEffect(() => {
    document.title = `${title} · Troupe`;
  }, [title]);
  return (
    <div className={`page ${shape ?? ""}`}>
      <header className="heading">
        <div>
          {above && (
            <nav className="crumbs" aria-label="Breadcrumbs">
              {above.map(([name, link]) => (
                <Fragment key={link}>
                  <a href={link}>{name}</a>
                  <ChevronRight />
                </Fragment>
              ))}
            </nav>
          )}
          <h1>{title}</h1>
          {note && <p className="muted">{note}</p>}
        </div>
        <div className="row">{controls}</div>
      </header>
      {children}
    </div>
  );
}

export function Tabs({ base, tabs, current }: { base: string; tabs: readonly string[]; current: string }): ReactNode {
  if (tabs.length < 2) return null;
  return (
    <nav className="tabs" aria-label="Sections">
      {tabs.map((tab) => (
        <a key={tab} href={`${base}/${tab}`} aria-current={tab === current ? "page" : undefined}>
          {label(tab)}
        </a>
      ))}
    </nav>
  );
}
