import { ANYTHING, isNumber, MAX_TOKENS, NUMBER, slotsIn, TOKEN, tokensOf } from "../workflows/text-pattern.ts";

/**
 * The pattern that these texts share, with a slot wherever they differ. Tokens in `open` get a slot even where they
 * never differed. Undefined for texts that share no word, or that are too long.
 */
export function patternOf(texts: readonly string[], open: ReadonlySet<string>): string | undefined {
  const symbolOf = (token: string): string =>
    isNumber(token) ? NUMBER : /[\d{}]/.test(token) || open.has(token) ? TOKEN : token;
  const all = texts.map((text) => tokensOf(text).map(symbolOf));
  if (all.some(({ length }) => length < 2 || length > MAX_TOKENS)) return undefined;
  const shared = all.reduce(commonSubsequence);
  if (!shared.some((symbol) => /[\p{L}#]/u.test(symbol))) return undefined;

  // The gap before each shared symbol, and the one after the last.
  const gaps = all.map((symbols) => {
    let from = 0;
    const lengths = shared.map((symbol) => {
      const length = symbols.indexOf(symbol, from) - from;
      from += length + 1;
      return length;
    });
    return [...lengths, symbols.length - from];
  });
  const parts = [...shared, undefined].flatMap((symbol, at) => {
    const [length = 0, ...others] = new Set(gaps.map((lengths) => lengths[at] ?? 0));
    return [...(others.length > 0 ? [ANYTHING] : Array<string>(length).fill(TOKEN)), ...(symbol ? [symbol] : [])];
  });
  const pattern = parts.join(" ");
  return texts.every((text) => slotsIn(pattern, text)) ? pattern : undefined;
}

function commonSubsequence(a: readonly string[], b: readonly string[]): string[] {
  let row: string[][] = Array.from({ length: b.length + 1 }, () => []);
  for (const symbol of a) {
    const above = row;
    row = [[]];
    for (const [at, other] of b.entries()) {
      const [left = [], up = [], diagonal = []] = [row[at], above[at + 1], above[at]];
      row.push(symbol === other ? [...diagonal, symbol] : left.length > up.length ? left : up);
    }
  }
  return row[b.length] ?? [];
}
