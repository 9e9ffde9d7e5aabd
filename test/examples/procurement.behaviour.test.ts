import { expect, test } from "vitest";
import { Ledger } from "../../examples/procurement/ledger.ts";
import { standInModel } from "../../examples/procurement/stand-in.ts";
import { procurement } from "../../examples/procurement/workflow.ts";
import { stage } from "../support/stage.ts";

async function buying(quote = "From Example Optics: a microscope. Total: $1,249.00") {
  const ledger = new Ledger();
  const s = await stage(procurement(standInModel, ledger));
  const ada = s.as("employee", { sub: "ada" });
  await ada.start({ department: "research", quote });
  const approve = async (seat) => seat.send({ type: "approve", item: (await seat.item("approval", "pending")).id });
  const end = async (state: string) => (await ada.until((view) => view.state === state)).view;
  return { s, ada, approve, end, paid: () => [...ledger.payments.values()] };
}

test("a purchase is read, signed and paid once, with a restart at each wait", async () => {
  const { s, approve, end, paid } = await buying();
  await expect(approve(s.as(["manager", "employee"], { sub: "ada" }))).rejects.toMatchObject({ code: "forbidden" });
  for (const role of ["manager", "finance"]) {
    await s.restart();
    await approve(s.as(role));
  }

  expect((await end("succeeded")).result).toEqual({ payment: "P-1", signedBy: ["manager"] });
  expect(paid()).toEqual([{ department: "research", supplier: "Example Optics", cents: 124_900 }]);
});

test("a quote that is withdrawn after the signature is not paid", async () => {
  const { s, ada, approve, end, paid } = await buying();
  await approve(s.as("manager"));
  await s.as("finance").item("approval", "pending");

  await ada.send({ type: "quoteWithdrawn" });

  expect((await end("failed")).error).toMatchObject({ step: "pay", code: "invalidated" });
  expect((await s.as("finance").item("approval")).can).toEqual([]);
  expect(paid()).toEqual([]);
});

test("a second person can cancel a purchase", async () => {
  const { s, end } = await buying();
  await s.as("manager").item("approval", "pending");

  await s.as("operator").send({ type: "cancel" });

  await end("cancelled");
  expect((await s.as("manager").item("approval")).state).toBe("invalidated");
});

test("a quote over the budget goes to no manager, and one with no total is declined", async () => {
  expect((await (await buying("From Example Optics: Total: $9,000")).end("succeeded")).result).toEqual({
    refused: "It is over the budget.",
  });
  expect((await (await buying("Call us.")).end("failed")).error).toMatchObject({ step: "quote", code: "declined" });
});
