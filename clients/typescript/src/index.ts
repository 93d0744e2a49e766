export { hasCode, TurnlogError } from "./errors.js";
export type { FeedItem, FeedOptions } from "./feeds.js";
export type { ErrorCode } from "./generated/routes.js";
export type { Answer, Fields, Operation, Schemas } from "./operations.js";
export { connect, type Conversation, type Store, type TurnOptions } from "./store.js";
export type { ConnectOptions, RequestOptions } from "./transport.js";
export type { Turn } from "./turn.js";
