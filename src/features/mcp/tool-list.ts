/** The official client refuses a server's whole list of tools over one malformed entry. This mends the list first. */

type Fields = Record<string, unknown>;

const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Keeps of each tool only what Troupe reads, and drops the tools that cannot be called. Other messages are left alone. */
export function mendToolList(message: unknown, dropped: (name: string) => void): void {
  const result = isObject(message) ? message.result : undefined;
  if (!isObject(result) || !Array.isArray(result.tools) || "content" in result) return;
  result.tools = result.tools.filter(isObject).flatMap(({ name, description, inputSchema, annotations }) => {
    const schema = inputSchema ?? {};
    if (typeof name !== "string" || !isObject(schema) || ![schema.type ?? "object"].flat().includes("object")) {
      dropped(String(name));
      return [];
    }
    const { properties, required, $schema, ...rest } = schema;
    return {
      name,
      description: typeof description === "string" ? description : undefined,
      inputSchema: {
        ...rest,
        type: "object",
        properties: isObject(properties) ? properties : undefined,
        required: Array.isArray(required) ? required.filter((field) => typeof field === "string") : undefined,
      },
      annotations: { readOnlyHint: isObject(annotations) && annotations.readOnlyHint === true },
    };
  });
}
