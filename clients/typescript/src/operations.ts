/** Each operation's fields and answer, by its name in the OpenAPI document. Nothing here names a route. */

import type { FeedData } from "./generated/routes.js";
import type { components, operations } from "./generated/schema.js";

export type Schemas = components["schemas"];
export type Operation = keyof operations;
export type FeedOperation = keyof FeedData;

/** The operations that answer with JSON. */
export type JsonOperation = { [O in Operation]: [Answer<O>] extends [never] ? never : O }[Operation];

export type Answer<O extends Operation> = operations[O]["responses"] extends {
  200: { content: { "application/json": infer Json } };
}
  ? Json
  : never;

/** An operation's path, query and body fields, in one object. */
export type Fields<O extends Operation> = Named<operations[O]["parameters"]["path"]> &
  Named<operations[O]["parameters"]["query"]> &
  (operations[O] extends { requestBody: { content: { "application/json": infer Json } } } ? Named<Json> : object);

/** The operations whose path has these fields. */
export type Addressed<Path> = {
  [O in Operation]: operations[O]["parameters"] extends { path: Path } ? O : never;
}[Operation];

/** The arguments after an operation's name. The fields may be left out if none is required. */
export type Arguments<Given, Options> = object extends Given
  ? [fields?: Given, options?: Options]
  : [fields: Given, options?: Options];

type Named<T> = NonNullable<T> extends Record<string, never> ? object : NonNullable<T>;
