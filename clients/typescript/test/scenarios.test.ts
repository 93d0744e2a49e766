import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { repository } from "../scripts/python.js";
import { row, scenarios } from "./scenarios/scenarios.js";
import { TurnlogServer } from "./support/servers.js";

const server = await new TurnlogServer().start();
after(() => server.close());
const guide = readFileSync(`${repository}docs/guides/typescript.md`, "utf8").split("\n");

for (const name of Object.keys(scenarios)) {
  test(`the guide says what happens: ${name}`, async () => {
    assert.equal(
      await row(name, server),
      guide.find((line) => line.startsWith(`| ${name} |`)),
    );
  });
}
