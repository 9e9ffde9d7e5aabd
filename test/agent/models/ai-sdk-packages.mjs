// The real provider packages, in each major version. Those of v2 and v3 run on Node 20; those of v4 declare Node 22.
export const PACKAGES = ["anthropic", "google"].flatMap((vendor) => [
  { vendor, version: "v2", name: `${vendor}-v2` },
  { vendor, version: "v3", name: `${vendor}-v3` },
  { vendor, version: "v4", name: `@ai-sdk/${vendor}` },
]);

export async function languageModel({ vendor, name }, baseURL) {
  const { createAnthropic, createGoogleGenerativeAI } = await import(name);
  const settings = { baseURL, apiKey: "not-a-key" };
  return vendor === "anthropic"
    ? createAnthropic(settings)("claude-sonnet-4-5")
    : createGoogleGenerativeAI(settings)("gemini-3-pro-preview");
}
