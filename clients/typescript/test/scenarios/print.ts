/** Prints the table of docs/guides/typescript.md. */

import { TurnlogServer } from "../support/servers.js";
import { row, scenarios } from "./scenarios.js";

const server = await new TurnlogServer().start();
try {
  console.log("| Scenario | Without turnlog | With turnlog |\n|---|---|---|");
  for (const name of Object.keys(scenarios)) console.log(await row(name, server));
} finally {
  await server.close();
}
