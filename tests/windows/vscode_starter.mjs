// Starts a program as the VS Code extension does, and relays to it. When the input ends, it ends the program.

import { endProgram, findProgram, spawnProgram } from "../../clients/vscode/src/client/processes.ts";

const [name, ...args] = process.argv.slice(2);
const child = spawnProgram(findProgram(name), args);
child.stdout.pipe(process.stdout);
child.stderr.pipe(process.stderr);
process.stdin.pipe(child.stdin, { end: false });
process.stdin.on("end", () => endProgram(child));
child.on("close", () => process.exit());
