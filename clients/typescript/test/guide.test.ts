import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { repository } from "../scripts/python.js";
import { MockModel } from "./support/model.js";
import { TurnlogServer } from "./support/servers.js";

const [server, model] = await Promise.all([new TurnlogServer().start(), new MockModel().start()]);
after(async () => {
  model.close();
  await server.close();
});

test("the guide's code runs", async () => {
  const guide = readFileSync(`${repository}docs/guides/typescript.md`, "utf8");
  const file = `${server.folder}/guide.mts`;
  let printed = "";
  for (const [, block = ""] of guide.matchAll(/^```ts\n(.*?)^```/gms)) {
    const code = block
      .replaceAll("http://127.0.0.1:8000", server.url)
      .replace(/(?<=from ")[^"]+/g, (name) => import.meta.resolve(name));
    writeFileSync(file, code);
    const env = { OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "fake" };
    printed += (await promisify(execFile)(process.execPath, ["--import", "tsx", file], { env })).stdout;
  }
  assert.match(printed, /^Done\.\n.*ToolOutputRecorded\n.*TurnEnded\n$/s);
});
