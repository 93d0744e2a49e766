/**
 * Keeps what a run has read of its conversation, so that the next run in this process reads only what is new.
 *
 * A run checks what it borrows against the log, so it never uses what was erased or redacted. But a client does not hear
 * of that between runs, which is why nothing stays in memory for long.
 */

import { LRUCache } from "lru-cache";
import type { Conversation, Store } from "../store.js";
import { History } from "./history.js";
import { Transcript } from "./transcript.js";

const MOST_CHARACTERS = 2 ** 25; // of messages, for one store
const KEPT_MS = 10 * 60 * 1000;

const caches = new WeakMap<Store, LRUCache<string, Transcript>>();

/** Takes a conversation out of the cache. A run that comes meanwhile reads it for itself. */
export function borrow(chat: Conversation): Transcript {
  const cache = caches.get(chat.store);
  const kept = cache?.get(chat.id);
  cache?.delete(chat.id);
  if (kept) kept.history.chat = chat; // this one may act for another person
  return kept ?? new Transcript(new History(chat));
}

export function giveBack(transcript: Transcript): void {
  const { chat, characters } = transcript.history;
  const cache = caches.get(chat.store) ?? new LRUCache({ maxSize: MOST_CHARACTERS, ttl: KEPT_MS, ttlAutopurge: true });
  caches.set(chat.store, cache);
  if (characters > 0) cache.set(chat.id, transcript, { size: characters });
}
