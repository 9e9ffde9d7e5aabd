// A program with Troupe inside it. One tool throws from an emitter while another is running; then the program itself throws.
import { EventEmitter } from "node:events";
import { defineAgent, tool } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

const input = z.object({});
let paymentStarted;
let endPayment;
const paying = new Promise((resolve) => (paymentStarted = resolve));
const pay = () =>
  new Promise((resolve) => {
    endPayment = resolve;
    paymentStarted();
  });
const drop = () => new Promise(() => setTimeout(() => new EventEmitter().emit("error", new Error("It dropped."))));
const stage = await createStage(
  defineAgent({
    name: "desk",
    instructions: "Help.",
    model: scriptedModel(({ messages }) =>
      messages.length === 1
        ? { calls: [{ name: messages[0].text.includes("pay") ? "pay" : "drop", input: {} }] }
        : "Ok.",
    ),
    tools: {
      pay: tool({ description: "Pay.", input, run: pay }),
      drop: tool({ description: "Read.", input, effect: "read", attempts: 1, run: drop }),
    },
  }),
);
const stateOf = ({ items }) => items.find(({ kind }) => kind === "toolCall").state;

const payment = stage.as("user", { session: "a" }).say("pay");
await paying;
console.log("drop", stateOf(await stage.as("user", { session: "b" }).say("drop")));
endPayment("Paid.");
console.log("pay", stateOf(await payment));
setTimeout(() => {
  throw new Error("The program's own bug.");
});
