/** Files in the SDK's messages, whose bytes and `URL` objects JSON cannot hold. */

/* eslint-disable @typescript-eslint/no-deprecated -- what is deprecated is the `type` of other parts in the same union */

import type { AssistantContent, FilePart, ToolResultPart, UserContent } from "ai";

type Data = FilePart["data"];
type Tagged = Extract<Data, { type: "data" | "url" | "reference" | "text" }>;
type Output = ToolResultPart["output"];
type AnyPart = Exclude<UserContent | AssistantContent, string>[number];
type Attachment = Extract<AnyPart, { type: "image" | "file" | "reasoning-file" }>;

/** A part in a form that comes back from JSON as it went in. */
export function storablePart<Part extends AnyPart>(given: Part): Part {
  const part: AnyPart = given;
  switch (part.type) {
    case "image":
      return { ...given, image: storableData(part.image) };
    case "file":
    case "reasoning-file":
      return { ...given, data: storableData(part.data) };
    case "tool-result":
      return { ...given, output: storableOutput(part.output) };
    default:
      return given;
  }
}

/** A stored part as the SDK takes it. It warns of each `image` part, which is how SDK 6 named a picture. */
export function restoredPart<Part extends AnyPart>(given: Part): Part | FilePart {
  const part: AnyPart = given;
  if (part.type === "tool-result") return { ...given, output: restoredOutput(part.output) };
  if (part.type !== "image") return given;
  const { image: data, mediaType = "image", providerOptions } = part;
  return { type: "file", data, mediaType, providerOptions };
}

/** A file in a tool's result must keep its tag. JSON writes a `URL` as text by itself. */
export function storableOutput(output: Output): Output {
  if (output.type !== "content") return output;
  const value = output.value.map((part) =>
    part.type === "file" && part.data.type === "data"
      ? { ...part, data: { ...part.data, data: base64(part.data.data) } }
      : part,
  );
  return { ...output, value };
}

export function restoredOutput(output: Output): Output {
  if (output.type !== "content") return output;
  const value = output.value.map((part): typeof part => {
    if (part.type === "file" && part.data.type === "url") {
      return { ...part, data: { ...part.data, url: new URL(part.data.url) } };
    }
    // SDK 6 had the type `media`, which is gone.
    const old = part as { type: string; data: string; mediaType: string };
    return old.type === "media" ? { ...old, type: "file", data: { type: "data", data: old.data } } : part;
  });
  return { ...output, value };
}

/** A file's address, which holds its content unless it was given by URL. A file that its provider keeps has none. */
export function urlOf(part: Attachment): string | undefined {
  const data = storableData(part.type === "image" ? part.image : part.data);
  if (typeof data === "string" && URL.canParse(data)) return data;
  const digits = typeof data === "string" ? data : data.type === "text" && Buffer.from(data.text).toString("base64");
  return digits === false ? undefined : `data:${fullMediaType(part.mediaType ?? "image")};base64,${digits}`;
}

/** The ids under which providers keep a file. */
export function referenceOf(part: FilePart): Record<string, string> | undefined {
  const data = storableData(part.data);
  return typeof data !== "string" && data.type === "reference" ? data.reference : undefined;
}

/** The SDK takes a type such as "image" alone, which a data URL does not. */
function fullMediaType(mediaType: string): string {
  if (/\/[^*]/.test(mediaType)) return mediaType;
  if (mediaType.startsWith("image")) return "image/jpeg";
  return mediaType.startsWith("text") ? "text/plain" : "application/octet-stream";
}

function storableData(data: Data): string | Extract<Tagged, { type: "reference" | "text" }> {
  if (data instanceof URL) return data.toString();
  if (typeof data === "string" || data instanceof Uint8Array || data instanceof ArrayBuffer) return base64(data);
  const tagged = data as Tagged | { type?: undefined };
  switch (tagged.type) {
    case "data":
      return base64(tagged.data);
    case "url":
      return tagged.originalUrl ?? tagged.url.toString();
    case "reference":
    case "text":
      return tagged;
    default:
      return { type: "reference", reference: data as Record<string, string> };
  }
}

function base64(data: string | Uint8Array | ArrayBuffer): string {
  return typeof data === "string" ? data : Buffer.from(new Uint8Array(data)).toString("base64");
}
