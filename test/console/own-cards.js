export default ({ createElement }) => ({
  "refunds/approval"({ item, send }) {
    const { orderId, amount } = item.view.input;
    if (orderId === "breaks the card") throw new Error("This card is broken.");
    return createElement("button", { type: "button", onClick: () => send("approve") }, `Pay back ${amount}`);
  },
});
