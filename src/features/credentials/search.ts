/**
 * Finds secrets in text, also where they are encoded. It decodes the text and looks for plain needles: a pattern
 * built from a secret would take long to compile, and would quote the secret if it failed to.
 */

/** A shorter secret, or its encoded form, would turn up in ordinary text by chance. */
export const MIN_SECRET_LENGTH = 8;

export type Span = readonly [start: number, end: number];

export interface Needles {
  readonly exact: readonly string[];
  /** To be found once line breaks and separators are taken out. */
  readonly unspaced: readonly string[];
}

interface Decoder {
  readonly escapes: RegExp;
  decode(sequence: string): string;
}

const CONTROLS: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t", b: "\b", f: "\f" };
const ENTITIES: Readonly<Record<string, string>> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };
const fromHex = (digits: string): string => String.fromCharCode(Number.parseInt(digits, 16));

const SPACING: Decoder = { escapes: /[\s:]+/g, decode: () => "" };
const PERCENT: Decoder = { escapes: /%[0-9a-f]{2}/gi, decode: (sequence) => fromHex(sequence.slice(1)) };
const BACKSLASH: Decoder = {
  escapes: /\\(?:u[0-9a-fA-F]{4}|.)/g,
  decode: (sequence) =>
    sequence.length > 2 ? fromHex(sequence.slice(2)) : (CONTROLS[sequence.slice(1)] ?? sequence.slice(1)),
};
const HTML: Decoder = {
  escapes: /&(?:amp|lt|gt|quot|apos|#\d{1,6}|#x[0-9a-fA-F]{1,5});/g,
  decode: (sequence) => ENTITIES[sequence.slice(1, -1)] ?? String.fromCodePoint(Number(`0${sequence.slice(2, -1)}`)),
};
/** The encodings that are undone first, and those that are undone within them. */
const LAYERS = [
  [PERCENT, BACKSLASH, HTML],
  [PERCENT, BACKSLASH],
];

export function needlesOf(secrets: readonly string[]): Needles {
  // Percent-decoding gives one character per byte, as does reading a file's bytes.
  const plain = secrets.flatMap((secret) => [secret, Buffer.from(secret).toString("latin1")]);
  const exact = plain.flatMap((text) => [text, text.replaceAll(" ", "+"), text.toLowerCase(), text.toUpperCase()]);
  const unspaced = secrets.flatMap((secret) => {
    const bytes = Buffer.from(secret);
    const hex = bytes.toString("hex");
    return [
      secret.replace(SPACING.escapes, ""),
      hex,
      hex.toUpperCase(),
      ...[0, 1, 2].flatMap((at) => base64Of(bytes, at)),
    ];
  });
  const distinct = (texts: string[]): string[] =>
    [...new Set(texts)].filter(({ length }) => length >= MIN_SECRET_LENGTH);
  return { exact: distinct(exact), unspaced: distinct(unspaced) };
}

/** The spans may overlap, and are in no order. */
export function spansIn(text: string, needles: Needles, layer = 0): Span[] {
  return [
    ...occurrences(text, needles.exact),
    ...through(SPACING, text, (decoded) => occurrences(decoded, needles.unspaced)),
    ...(LAYERS[layer] ?? []).flatMap((decoder) =>
      through(decoder, text, (decoded) => (decoded === text ? [] : spansIn(decoded, needles, layer + 1))),
    ),
  ];
}

function occurrences(text: string, needles: readonly string[]): Span[] {
  const spans: Span[] = [];
  for (const needle of needles)
    for (let at = text.indexOf(needle); at >= 0; at = text.indexOf(needle, at + needle.length))
      spans.push([at, at + needle.length]);
  return spans;
}

/** Searches the decoded text, and returns the places in the text as it was. */
function through({ escapes, decode }: Decoder, text: string, search: (decoded: string) => Span[]): Span[] {
  const spans = search(text.replace(escapes, decode));
  if (spans.length === 0) return spans;
  const [starts, ends] = [new Uint32Array(text.length), new Uint32Array(text.length)];
  let [read, written] = [0, 0];
  const take = (from: number, to: number): void => {
    starts[written] = from;
    ends[written++] = to;
  };
  for (const { 0: sequence, index } of text.matchAll(escapes)) {
    for (; read < index; read++) take(read, read + 1);
    read += sequence.length;
    for (let units = decode(sequence).length; units > 0; units--) take(index, read);
  }
  for (; read < text.length; read++) take(read, read + 1);
  return spans.map(([start, end]) => [starts[start] as number, ends[end - 1] as number]);
}

/** Within longer text, as in a Basic header, a secret may start at any of three offsets. */
function base64Of(bytes: Buffer, offset: number): string[] {
  const shifted = Buffer.concat([Buffer.alloc(offset), bytes]);
  const [from, to] = [Math.ceil((offset * 8) / 6), Math.floor((shifted.length * 8) / 6)];
  return [shifted.toString("base64").slice(from, to), shifted.toString("base64url").slice(from, to)];
}
