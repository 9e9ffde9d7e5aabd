// Runs inside a network namespace that has only loopback. It starts Ollama, and leads to it from a Unix socket.
import { spawn } from "node:child_process";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const [program, socketPath] = process.argv.slice(2);
spawn(program, ["serve"], { stdio: "inherit" }).on("exit", (code) => process.exit(code ?? 1));
createServer((socket) => pipeline(socket, connect(11434, "127.0.0.1"), socket, () => {})).listen(socketPath);
