/** The instant model and tool that every system runs. The answer depends on all three steps, so a caller can check it. */
export const chooseTool = (text: string): { query: string } => ({ query: text.slice(0, 16) });
export const lookUp = (query: string): string => `found ${query}`;
export const answerFrom = (result: string): string => `I ${result}`;
export const expectedAnswer = (text: string): string => answerFrom(lookUp(chooseTool(text).query));
