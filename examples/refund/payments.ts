/** A small payment service. It never deduplicates, so every request for a refund that reaches it pays out. */
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Refund {
  readonly id: string;
  readonly orderId: string;
  readonly cents: number;
  /** The client's own name for the request, by which it can find the refund again. */
  readonly reference: string;
}

export interface PaymentService {
  readonly url: string;
  readonly refunds: readonly Refund[];
  /** Runs after the money has moved and before the client is told. */
  afterPaying: () => unknown;
  /** Sends the settlement webhook, as the bank would some days later. */
  settle(refund: Refund, to: { url: string; token: string }, status?: "settled" | "returned"): Promise<void>;
  close(): void;
}

const ORDERS = new Map([
  ["7", { item: "espresso machine", paidCents: 24_900, delivery: "arrived damaged" }],
  ["8", { item: "coffee filters", paidCents: 600, delivery: "lost in transit" }],
  ["9", { item: "grinder", paidCents: 8_900, delivery: "delivered" }],
]);

export async function startPayments(apiKey: string): Promise<PaymentService> {
  const refunds: Refund[] = [];

  async function answer(request: IncomingMessage): Promise<[status: number, body: unknown]> {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://payments");
    if (request.headers.authorization !== `Bearer ${apiKey}`) return [401, "The API key is wrong."];
    if (pathname === "/orders") {
      const order = ORDERS.get(searchParams.get("id") ?? "");
      return order ? [200, order] : [404, "There is no such order."];
    }
    if (request.method === "GET") return [200, refunds.filter((r) => r.reference === searchParams.get("reference"))];
    const refund = { ...((await json(request)) as Refund), id: `re_${refunds.length + 1}` };
    if (!(refund.cents <= (ORDERS.get(refund.orderId)?.paidCents ?? 0))) return [422, "That is more than was paid."];
    refunds.push(refund);
    await service.afterPaying();
    // Like many real services, it echoes the request, key and all.
    return [201, { ...refund, authorizedBy: request.headers.authorization }];
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request).catch(() => [400, "The request is malformed."] as const);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const service: PaymentService = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    refunds,
    afterPaying() {},
    async settle({ id, orderId }, { url, token }, status = "settled") {
      const response = await fetch(`${url}/v1/topics/order:${orderId}/events`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json", "idempotency-key": id },
        body: JSON.stringify({ type: "settlement", data: { refundId: id, status } }),
      });
      if (!response.ok) throw new Error(`The webhook was refused: ${await response.text()}`);
    },
    close: () => server.close().closeAllConnections(),
  };
  return service;
}
