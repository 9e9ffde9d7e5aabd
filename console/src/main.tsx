import type { ReactNode } from "react";
import { createRoot } from "react-dom/client";
import { usePlace } from "./address.ts";
import {
  type Credentials,
  cast,
  hasLinkTokens,
  loadCredentials,
  SIDE_BY_SIDE,
  takeLinkTokens,
} from "./identity/credentials.ts";
import { Door, SignIn } from "./identity/door.tsx";
import { ViewerScope } from "./identity/viewer.tsx";
import { SideBySide } from "./pages/side-by-side.tsx";
import { Button, Failure } from "./parts/basics.tsx";
import { applyTheme } from "./parts/theme.tsx";
import { loadSettings, SettingsContext } from "./settings.ts";
import { Shell } from "./shell.tsx";
import "./styles/index.css";

function Console({ credentials }: { credentials: Credentials }): ReactNode {
  const { path } = usePlace();
  if (path[0] === SIDE_BY_SIDE && cast().has("pane")) return <SideBySide />;
  if (!credentials.token) return <SignIn credentials={credentials} />;
  return (
    <ViewerScope
      token={credentials.token}
      refused={(refusal) =>
        credentials.signOut ? (
          <SignIn credentials={credentials} refusal={refusal} />
        ) : (
          <Stopped title="Sign in to this site first" error={refusal} />
        )
      }
    >
      <Shell signOut={credentials.signOut} />
    </ViewerScope>
  );
}

function Stopped({ title, error }: { title: string; error: Error }): ReactNode {
  return (
    <Door title={title}>
      <Failure error={error} />
      <Button look="primary" onClick={() => location.reload()}>
        Try again
      </Button>
    </Door>
  );
}

async function start(): Promise<ReactNode> {
  const settings = await loadSettings();
  const credentials = await loadCredentials(settings);
  return (
    <SettingsContext value={settings}>
      <Console credentials={credentials} />
    </SettingsContext>
  );
}

takeLinkTokens();
applyTheme();
// A link pasted into an open tab changes only the fragment, which loads nothing by itself.
addEventListener("hashchange", () => hasLinkTokens() && location.reload());
const root = createRoot(document.getElementById("root") as HTMLElement);
start().then(
  (page) => root.render(page),
  (error: Error) => root.render(<Stopped title="The console cannot start" error={error} />),
);
