/** What `troupe dev` prints once the example is up. */
export function welcome({ command }: { command: string }): string {
  const model = process.env.OPENAI_API_KEY
    ? "The agent uses a real model, because OPENAI_API_KEY is set."
    : "OPENAI_API_KEY is not set, so a rule-based stand-in plays the model.";
  return `${model}\nRun \`${command} --help\` for the commands.`;
}
