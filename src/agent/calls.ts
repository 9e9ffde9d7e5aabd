export { Gate as Calls } from "./gate/gate.ts";
