/**
 * The AI SDK, if its version is one that this package works with.
 *
 * Other files import only types from "ai". A named import that another version lacks would fail before this check runs.
 */

import * as ai from "ai";
import installed from "ai/package.json" with { type: "json" };
import { refusal } from "../errors.js";

const MAJOR = "7";
const OLDEST = "7.1.5";

function checked(): typeof ai {
  const { version } = installed;
  if (version.startsWith(`${MAJOR}.`) && version.localeCompare(OLDEST, "en", { numeric: true }) >= 0) return ai;
  throw refusal(
    "configuration_error",
    `turnlog/ai needs AI SDK ${MAJOR} (${OLDEST} or newer), but ai ${version} is installed. ` +
      `Run \`npm install ai@${MAJOR}\`. The plain client, "turnlog", works beside any version.`,
  );
}

export const sdk = checked();

/** Loaded on demand, since not every version has this module. */
export function internals(): Promise<typeof import("ai/internal")> {
  return import("ai/internal");
}
