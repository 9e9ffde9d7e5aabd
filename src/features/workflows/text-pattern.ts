/**
 * Patterns that read values out of a tool's text, such as "Order {#} : {#} {} , refundable". `{#}` stands for a number,
 * `{}` for any one token and `{*}` for any number of tokens. Spacing does not count.
 */

export const [NUMBER, TOKEN, ANYTHING] = ["{#}", "{}", "{*}"];
/** Longer texts match no pattern, which bounds the work of a match. */
export const MAX_TOKENS = 200;

const WORD = String.raw`(?:(?<![\p{L}\p{N}])-(?=\d))?[\p{L}\p{N}]+(?:(?:[._@'-]|(?<=\d)[,:](?=\d))[\p{L}\p{N}]+)*`;
const TEXT_TOKEN = new RegExp(String.raw`${WORD}|\S`, "gu");
const PATTERN_TOKEN = new RegExp(String.raw`\{[#*]?\}|${WORD}|\S`, "gu");

/** Words, numbers and single signs. An id, an address or a decimal is one token. */
export function tokensOf(text: string): string[] {
  return text.match(TEXT_TOKEN) ?? [];
}

export const isNumber = (token: string): boolean => /^-?\d+(\.\d+)?$/.test(token);
export const isSlot = (part: string): boolean => part === NUMBER || part === TOKEN || part === ANYTHING;

/** The text in each of the pattern's slots, or undefined if the text does not match. */
export function slotsIn(pattern: string, text: unknown): string[] | undefined {
  const tokens = typeof text === "string" ? tokensOf(text) : undefined;
  const parts = pattern.match(PATTERN_TOKEN) ?? [];
  if (!tokens || tokens.length > MAX_TOKENS || parts.length > 2 * MAX_TOKENS + 1) return undefined;
  const deadEnds = new Set<number>();

  const match = (part: number, at: number): string[] | undefined => {
    const [wanted, token] = [parts[part], tokens[at]];
    if (wanted === undefined) return token === undefined ? [] : undefined;
    const place = part * (MAX_TOKENS + 1) + at;
    if (deadEnds.has(place)) return undefined;
    if (wanted === ANYTHING) {
      for (let end = at; end <= tokens.length; end++) {
        const rest = match(part + 1, end);
        if (rest) return [tokens.slice(at, end).join(" "), ...rest];
      }
    } else if (token !== undefined && (wanted === TOKEN || (wanted === NUMBER ? isNumber(token) : wanted === token))) {
      const rest = match(part + 1, at + 1);
      if (rest) return isSlot(wanted) ? [token, ...rest] : rest;
    }
    deadEnds.add(place);
    return undefined;
  };
  return match(0, 0);
}
