import { SunMoon } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "./basics.tsx";

const THEME = "troupe.theme";

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

/** Switches between the system's choice and its opposite. */
export function ThemeButton(): ReactNode {
  function toggle(): void {
    const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    if (localStorage.getItem(THEME) === opposite) localStorage.removeItem(THEME);
    else localStorage.setItem(THEME, opposite);
    applyTheme();
  }
  return (
    <Button look="quiet" aria-label="Switch between light and dark" title="Light or dark" onClick={toggle}>
      <SunMoon />
    </Button>
  );
}
