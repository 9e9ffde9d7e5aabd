/** The page behind an approval link. It runs no script and loads nothing. */
import { type Ballot, factsOf } from "./ballot.ts";
import type { ApprovalRef } from "./channel.ts";

const HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy":
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
  // The address is the credential.
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
  "x-robots-tag": "noindex",
  "x-content-type-options": "nosniff",
};

const STYLE = `
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 40rem; margin: 3rem auto; padding: 0 1rem }
pre { padding: 1rem; border: 1px solid GrayText; border-radius: 6px; white-space: pre-wrap; overflow-wrap: anywhere }
textarea { display: block; width: 100%; box-sizing: border-box; margin-bottom: 1rem; font: inherit }
button { padding: 0.5rem 1.5rem; margin-right: 0.5rem; font: inherit }`;

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function page(title: string, body: string, status: number): Response {
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(title)}</title>
<style>${STYLE}</style>
<main><h1>${escaped(title)}</h1>${body}</main>
</html>`;
  return new Response(html, { status, headers: HEADERS });
}

export function noticePage(text: string, status = 200): Response {
  return page("Approval", `<p>${escaped(text)}</p>`, status);
}

export function ballotPage(ballot: Ballot, { agent, session }: ApprovalRef, sessionUrl: string): Response {
  const facts = [`You decide as ${ballot.caller.sub}.`, ...factsOf(ballot)].join(" ");
  const body = `
<p>${escaped(agent)} asks, in the session <a href="${escaped(sessionUrl)}">${escaped(session)}</a>:</p>
<pre>${escaped(ballot.input)}</pre>
<p>${escaped(facts)}</p>
<form method="post">
<label for="reason">Your reason, if you reject it</label>
<textarea id="reason" name="reason" rows="2" maxlength="2000"></textarea>
<button name="decision" value="approve">Approve</button><button name="decision" value="reject">Reject</button>
</form>`;
  return page(`Approve ${ballot.tool}?`, body, 200);
}
