import { type FocusEventHandler, type RefObject, useEffect, useRef } from "react";

/** For a card whose buttons can vanish. When `controls` changes and takes the focused one away, the card gets the focus. */
export function useFocusKeeper(controls: string): {
  ref: RefObject<HTMLElement | null>;
  tabIndex: number;
  onFocus: FocusEventHandler;
  onBlur: FocusEventHandler;
} {
  const ref = useRef<HTMLElement>(null);
  const hadFocus = useRef(false);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a change of controls is what can remove the focused element
  useEffect(() => {
    if (hadFocus.current && document.activeElement === document.body) ref.current?.focus({ preventScroll: true });
  }, [controls]);
  return {
    ref,
    tabIndex: -1,
    onFocus() {
      hadFocus.current = true;
    },
    onBlur({ relatedTarget }) {
      if (relatedTarget) hadFocus.current = false;
    },
  };
}
