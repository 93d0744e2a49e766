/** Writes src/generated/ from the server's OpenAPI document. With --check, it fails if that would change a file. */

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import openapiTS, { astToString } from "openapi-typescript";
import { python, pythonEnvironment } from "./python.js";

interface Described {
  document: { paths: Record<string, Record<string, Operation>> };
  codes: string[];
}

interface Operation {
  operationId: string;
  parameters?: { name: string; in: string }[];
  requestBody?: { content: Record<string, { schema: { properties?: object } }> };
  responses: Record<string, { content?: Record<string, { schema?: { "x-data"?: { $ref?: string } } }> }>;
}

const HEADER = "// Generated from the server's OpenAPI document by `npm run generate`. Do not edit.\n\n";

const script = fileURLToPath(new URL("describe_api.py", import.meta.url));
const printed = execFileSync(python, [script], { env: pythonEnvironment, encoding: "utf8", maxBuffer: 2 ** 26 });
const { document, codes } = JSON.parse(printed) as Described;

const routes: string[] = [];
const feeds: string[] = [];
for (const [path, methods] of Object.entries(document.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const { operationId: name, parameters = [], requestBody, responses } = operation;
    const names = (place: string) => parameters.filter((each) => each.in === place).map((each) => each.name);
    const fields = [
      ...names("path"),
      ...names("query"),
      ...Object.keys(requestBody?.content["application/json"]?.schema.properties ?? {}),
    ];
    if (new Set(fields).size < fields.length) {
      throw new Error(`The client takes one object of fields, but ${name} has two fields of the same name.`);
    }
    const route = { method: method.toUpperCase(), path, query: names("query"), body: requestBody !== undefined };
    routes.push(`  ${name}: ${JSON.stringify(route)},\n`);

    const stream = responses["200"]?.content?.["text/event-stream"];
    if (stream) {
      const schema = stream.schema?.["x-data"]?.$ref?.split("/").at(-1);
      feeds.push(`  ${name}: ${schema ? `components["schemas"]["${schema}"]` : "unknown"};\n`);
    }
  }
}

const files = {
  // A request may leave out a field that has a default.
  "schema.ts": astToString(
    await openapiTS(JSON.stringify(document), { defaultNonNullable: false, alphabetize: true, silent: true }),
  ),
  "routes.ts": [
    'import type { components } from "./schema.js";\n',
    `export const routes = {\n${routes.sort().join("")}} as const;\n`,
    `/** What each event of a feed holds. */\nexport interface FeedData {\n${feeds.sort().join("")}}\n`,
    `export type ErrorCode =\n${codes.map((code) => `  | "${code}"`).join("\n")};\n`,
  ].join("\n"),
};

for (const [name, text] of Object.entries(files)) {
  const file = new URL(`../src/generated/${name}`, import.meta.url);
  if (!process.argv.includes("--check")) {
    writeFileSync(file, HEADER + text);
  } else if (readFileSync(file, "utf8") !== HEADER + text) {
    console.error(`src/generated/${name} no longer matches the server. Run \`npm run generate\`.`);
    process.exitCode = 1;
  }
}
