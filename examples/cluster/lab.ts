/** A lab system that publishes one result. It knows the patient and NATS, and nothing of sessions or of Troupe. */
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const [patientId, test, result] = process.argv.slice(2);
if (!patientId || !test || !result || !process.env.NATS_URL) {
  console.error("Usage: NATS_URL=nats://... jiti examples/cluster/lab.ts PATIENT TEST RESULT");
  process.exit(2);
}

const topic = encodeURIComponent(`patient:${patientId}`).replaceAll(".", "%2E");
const event = { id: crypto.randomUUID(), type: "labResult", data: { patientId, test, result } };
const nats = await connect({ servers: process.env.NATS_URL });
await jetstream(nats).publish(`troupe.in.default.lab._topic.${topic}`, JSON.stringify(event));
await nats.close();
