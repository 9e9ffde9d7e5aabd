import { LIMITS } from "../../agent/engine.ts";

export const TOO_DEEP = `It may be nested at most ${LIMITS.jsonDepth} levels deep.`;

/** The offset at which a text is nested too deep, found before the library's recursion can meet it. */
export function tooDeepAt(
  { Lexer, Parser }: Pick<typeof import("yaml"), "Lexer" | "Parser">,
  text: string,
): number | undefined {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    const { offset } = parser;
    Array.from(parser.next(lexeme));
    // Beside the open collections, its stack has the document and the current value.
    if (parser.stack.length > LIMITS.jsonDepth + 2) return offset;
  }
  return undefined;
}
