/** The instant model and tool that every system runs. The answer depends on all three steps, so a caller can check it. */
export function chooseTool(message: string): { query: string } {
  const end = message.lastIndexOf("?");
  return { query: message.slice(end - 16, end) };
}
export const lookUp = (query: string): string => `found ${query}`;
export const answerFrom = (result: string): string => `I ${result}`;
export const expectedAnswer = (text: string): string => answerFrom(lookUp(chooseTool(text).query));
