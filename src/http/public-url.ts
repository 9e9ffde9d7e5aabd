/** The address of the API in links and cards, with no slash at the end. */
export function publicUrl(setting = process.env.TROUPE_PUBLIC_URL): string | undefined {
  const given = setting?.trim();
  if (!given) return undefined;
  if (/^https?:\/\/[^?#]+$/i.test(given) && URL.canParse(given)) return new URL(given).href.replace(/\/+$/, "");
  throw new Error(`TROUPE_PUBLIC_URL is "${given}". It must look like https://agents.example.com.`);
}
