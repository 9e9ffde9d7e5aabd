import * as React from "react";
import type { ItemView } from "troupe-runtime/client";
import type { ConsoleSettings } from "../../src/server/routes/console.ts";

export interface OwnCardProps {
  readonly item: ItemView;
  /** Sends one of the item's events. */
  send(type: string, data?: unknown): Promise<unknown>;
}

export interface Settings extends ConsoleSettings {
  /** The app's own card bodies, by `kind` or by `agent/kind`. */
  readonly ownCards: ReadonlyMap<string, React.ComponentType<OwnCardProps>>;
}

export const SettingsContext = React.createContext<Settings | undefined>(undefined);
export const useSettings = (): Settings => React.use(SettingsContext) as Settings;

export async function loadSettings(): Promise<Settings> {
  const response = await fetch("console/settings");
  const settings = (await response.json()) as ConsoleSettings & { detail?: string };
  if (!response.ok) throw new Error(settings.detail);
  return { ...settings, ownCards: new Map(settings.cards ? await loadCards() : []) };
}

/** Broken cards must not keep people from their approvals, so the standard cards stand in. */
async function loadCards(): Promise<[string, React.ComponentType<OwnCardProps>][]> {
  try {
    const module = await import(/* @vite-ignore */ new URL("console/cards.js", location.href).href);
    return Object.entries(module.default(React));
  } catch (error) {
    reportError(error);
    return [];
  }
}
