/** Whether any text within a value holds one of `texts`, which are in lower case. */
export function mentionsAny(value: unknown, texts: readonly string[]): boolean {
  if (texts.length === 0) return false;
  if (typeof value === "string" || typeof value === "number" || typeof value === "bigint") {
    const text = String(value).toLowerCase();
    return texts.some((wanted) => text.includes(wanted));
  }
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return false;
  const parts =
    value instanceof Map || value instanceof Set ? [...value] : Array.isArray(value) ? value : Object.entries(value);
  return parts.some((part) => mentionsAny(part, texts));
}
