/** Fixed rules in place of the two models, so that the example runs with no API key. They are no medical advice. */
import { newsIn, standIn } from "../stand-in.ts";
import { REPORT_RECEIVED } from "./labs.ts";

const REASSURING = /^(normal|negative)$/i;

export const standInModel = standIn(({ messages }) => {
  const news = newsIn(messages);
  const patientId = [...news.matchAll(/patient (\w*\d\w*)/gi)].at(-1)?.[1];
  const error = /^Error: (.*)/m.exec(news)?.[1];
  if (error) return error;
  if (!patientId) return 'Ask me about a patient, as in "Can patient 42 go home?"';
  if (/is discharged: too late/.test(news))
    return `Patient ${patientId} was discharged just before a new result came in. Please review it now.`;
  if (/is discharged/.test(news)) return `Patient ${patientId} is discharged.`;
  if (/is rejected/.test(news)) return `Understood: patient ${patientId} stays.`;
  if (/New lab result|is invalidated/.test(news)) return [["readLabs", { patientId }]];
  if (/is pending/.test(news)) return `I have proposed to discharge patient ${patientId}. A nurse must approve it.`;
  const [, count, results] = /has (\d+) lab results\. (.*)\./.exec(news) ?? [];
  if (!results)
    return [
      ["readPatient", { patientId }],
      ["readLabs", { patientId }],
    ];
  const latest = new Map(results.split("; ").map((result) => result.split(": ") as [string, string]));
  if ([...latest.values()].includes(REPORT_RECEIVED))
    return `A report has come in for patient ${patientId}. I will wait for what it says.`;
  const worrying = [...latest].filter(([, result]) => !REASSURING.test(result)).map((pair) => pair.join(": "));
  if (worrying.length > 0)
    return `I advise against discharging patient ${patientId}, because of ${worrying.join("; ")}.`;
  const rationale = "Every lab result is normal or negative.";
  return [["proposeDischarge", { patientId, rationale, labsSeen: Number(count) }]];
});

export const standInReviewer = standIn(({ messages: [views] }) => {
  const { results = [] } =
    (JSON.parse(views?.text ?? "[]") as { labs?: { results: { test: string; result: string }[] } }[]).findLast(
      ({ labs }) => labs,
    )?.labs ?? {};
  const latest = new Map(results.map(({ test, result }) => [test, result]));
  return [...latest.values()].every((result) => REASSURING.test(result))
    ? "The labs support a discharge."
    : "The labs do not support a discharge.";
});
