import { newsIn, standIn, textOf } from "../stand-in.ts";

export const standInModel = standIn(({ messages }) => {
  const news = newsIn(messages);
  if (/Paid \d+ euros/.test(news)) return "Your claim is settled, and the money is on its way.";
  if (/waiting for approval/.test(news)) return "An adjuster must look at your claim first.";
  if (/outcome is unknown/.test(news)) return "We are checking whether the payment went through.";
  if (/Error: |Not done\./.test(news)) return "I am sorry: your claim was not paid.";
  const sinceLastPayout = messages.slice(messages.findLastIndex(({ role }) => role === "tool") + 1);
  const sent = sinceLastPayout.filter((message) => message.role === "user");
  if (!sent.some(({ files }) => files?.length)) return "Please attach a photo of the damage.";
  const amount = [...textOf(sent).matchAll(/(\d[\d,]*) euros?/gi)].at(-1)?.[1];
  if (!amount) return 'What will the repair cost? Say, for example, "1,200 euros".';
  return [["payOut", { amount: Number(amount.replaceAll(",", "")) }]];
});
