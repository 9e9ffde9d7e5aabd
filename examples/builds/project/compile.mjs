// The project's build: it compiles a target's source, waits for its input to close, and runs the target's check.
import { text } from "node:stream/consumers";
import { Script } from "node:vm";

const SOURCES = { app: "[1, 2, 3].reduce((a, b) => a + b) === 6", legacy: "0.1 + 0.2 === 0.3" };
const [target] = process.argv.slice(2);

console.log(`Compiling ${target}`);
const script = new Script(SOURCES[target]);
await text(process.stdin);
const passed = script.runInNewContext();
console.log(passed ? "1 check passed" : `1 check failed: ${SOURCES[target]}`);
process.exitCode = passed ? 0 : 1;
