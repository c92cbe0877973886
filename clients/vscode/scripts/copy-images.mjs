// Puts the manual's screenshots into the package, for the walkthrough.

import { cp } from "node:fs/promises";

for (const name of ["vscode.png", "vscode-light.png"]) {
  await cp(
    new URL(`../../../docs/images/${name}`, import.meta.url),
    new URL(`../dist/images/${name}`, import.meta.url),
  );
}
