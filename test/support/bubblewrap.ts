/** Import it to have `bwrap` on PATH, in this process and in those that it starts. */
import { delimiter, dirname } from "node:path";
import { findProgram } from "./server-programs.ts";

process.env.PATH = `${process.env.PATH}${delimiter}${dirname(findProgram("bwrap").command)}`;
