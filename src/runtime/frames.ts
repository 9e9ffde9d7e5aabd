import type { ItemView, SessionView } from "../machines/gateway.ts";

/** What a watcher receives. Only frames with a `seq` are committed. */
export type Frame<Item = ItemView> =
  /** Replaces all that the watcher knows. */
  | ({ readonly type: "snapshot" } & SessionView<Item>)
  | ({
      readonly type: "change";
      /** Items that were added or changed. */
      readonly items: readonly Item[];
      /** Items that have left this viewer's view. */
      readonly removed?: readonly string[];
      /** Only on a resume: of the items from before, drop all but these. */
      readonly keep?: readonly string[];
      /** Provisional texts that end here. What stands of them is in the items. */
      readonly ended?: readonly string[];
    } & Omit<SessionView<Item>, "items">)
  /** More of a provisional text. */
  | {
      readonly type: "token";
      readonly stream: string;
      /** Left out for the main text. A model's reasoning, for one, comes on a channel of its own. */
      readonly channel?: string;
      readonly item: string;
      readonly text: string;
      readonly provisional: true;
    }
  /** Drop this provisional text, or with no `stream` all of them. Whatever still stands is sent again. */
  | { readonly type: "reset"; readonly stream?: string };
