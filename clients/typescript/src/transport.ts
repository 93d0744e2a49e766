/** Turns an operation into an HTTP request, and sends it until it is answered. */

import pRetry from "p-retry";
import { refusal, TurnlogError } from "./errors.js";
import { routes } from "./generated/routes.js";
import type { Operation, Schemas } from "./operations.js";

export interface ConnectOptions {
  /** From `turnlog keys create`. */
  apiKey?: string | undefined;
  /** The limit for one attempt. 30 by default. */
  timeoutSeconds?: number;
  /** How long to go on trying a server that is away. 15 by default. */
  retryForSeconds?: number;
  fetch?: typeof fetch;
}

export interface RequestOptions extends Pick<ConnectOptions, "timeoutSeconds" | "retryForSeconds"> {
  /** A write gets a random key by default. Give your own to make it safe to send again from another process. */
  idempotencyKey?: string;
  signal?: AbortSignal | undefined;
  /** The person behind the request, who goes on record after the key's name. */
  actor?: string | undefined;
}

const RETRIED = [408, 429, 502, 503, 504];
const VISIBLE_ASCII = /^[!-~]+$/;

/** A failure that another attempt may not meet. */
class Outage extends Error {
  constructor(
    message: string,
    readonly retryAfterMs = 0,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export class Transport {
  readonly #url: URL;
  readonly #options: ConnectOptions;
  readonly #actor: string | undefined;
  /** The one that `connect` made, which names no person. */
  readonly root: Transport;

  constructor(url: string, options: ConnectOptions, scope?: { root: Transport; actor: string }) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !["http:", "https:"].includes(parsed.protocol) || parsed.username || parsed.password) {
      throw refusal("configuration_error", "The server's URL cannot be used. It looks like http://127.0.0.1:8000.");
    }
    if (options.apiKey !== undefined && !VISIBLE_ASCII.test(options.apiKey.trim())) {
      throw refusal("configuration_error", "The API key is empty, or holds characters that no key has.");
    }
    this.#url = parsed;
    this.#options = options;
    this.#actor = scope?.actor;
    this.root = scope?.root ?? this;
    this.#limits({});
  }

  /** One whose requests name this person, unless they name another. */
  actingFor(actor: string | undefined): Transport {
    return actor === undefined ? this : new Transport(this.#url.href, this.#options, { root: this.root, actor });
  }

  /** Returns an operation's JSON answer. Every attempt at a write bears the same idempotency key. */
  async json(operation: Operation, fields: object, options: RequestOptions = {}): Promise<unknown> {
    if (!Object.hasOwn(routes, operation)) throw refusal("invalid_request", `There is no operation ${operation}.`);
    const headers: Record<string, string> = {};
    // A heartbeat that was replayed would renew nothing.
    if (routes[operation].method !== "GET" && !operation.includes("heartbeat")) {
      headers["idempotency-key"] = options.idempotencyKey ?? crypto.randomUUID();
      if (!VISIBLE_ASCII.test(headers["idempotency-key"])) {
        throw refusal("invalid_request", "An idempotency key must be ASCII text without spaces.");
      }
    }
    return this.send(operation, fields, headers, options, (response) => response.json(), "application/json");
  }

  /** Returns the body of an operation that answers with a file, of whatever type. */
  bytes(operation: Operation, fields: object, options: RequestOptions = {}): Promise<Uint8Array> {
    return this.send(
      operation,
      fields,
      {},
      options,
      async (response) => new Uint8Array(await response.arrayBuffer()),
      "",
    );
  }

  /** Sends a request, and lets `read` take what it needs of the answer within the attempt's time limit. */
  async send<T>(
    operation: Operation,
    fields: object,
    headers: Record<string, string>,
    options: RequestOptions,
    read: (response: Response) => T | Promise<T>,
    mediaType: string,
  ): Promise<T> {
    const actor = options.actor ?? this.#actor;
    const person = actor !== undefined && { "turnlog-actor": encodeURIComponent(actor) };
    const { url, init } = this.#request(operation, fields, { ...headers, ...person });
    const { timeoutMs, retryForMs } = this.#limits(options);
    const { fetch: send = fetch } = this.#options;
    const deadline = performance.now() + retryForMs;

    const attempt = async () => {
      const timeout = new AbortController();
      const timer = setTimeout(() => {
        timeout.abort(new Error(`no answer came within ${timeoutMs / 1000} s`));
      }, timeoutMs);
      try {
        const response = await send(url, { ...init, signal: anySignal(timeout.signal, options.signal) });
        if (response.ok && hasType(response, mediaType)) return await read(response);
        throw await this.#failure(response);
      } catch (error) {
        options.signal?.throwIfAborted();
        if (error instanceof TurnlogError || error instanceof Outage) throw error;
        throw new Outage(rootCause(error), 0, { cause: error });
      } finally {
        clearTimeout(timer);
      }
    };

    try {
      return await pRetry(attempt, {
        retries: Infinity,
        minTimeout: 25,
        maxTimeout: 2000,
        randomize: true,
        maxRetryTime: retryForMs,
        signal: options.signal,
        async shouldRetry({ error }) {
          if (!(error instanceof Outage) || performance.now() + error.retryAfterMs > deadline) return false;
          await sleep(error.retryAfterMs, options.signal);
          return true;
        },
      });
    } catch (error) {
      if (!(error instanceof Outage)) throw error;
      const detail = `The turnlog server at ${this.#url.origin} cannot be reached: ${error.message}`;
      throw refusal("unavailable", detail, { cause: error.cause });
    }
  }

  #request(operation: Operation, fields: object, headers: Record<string, string>) {
    const route = routes[operation];
    const left = new Map<string, unknown>(Object.entries(fields));
    const take = (name: string) => {
      const value = left.get(name);
      left.delete(name);
      return value;
    };
    const url = new URL(this.#url);
    const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => segment(name, take(name)));
    url.pathname = url.pathname.replace(/\/$/, "") + path;
    // Without a body, an unknown field goes in the query, so that the server refuses it by name.
    for (const name of route.body ? route.query : [...left.keys()]) {
      const value = take(name);
      if (value === undefined || value === null) continue;
      url.searchParams.set(name, typeof value === "string" ? value : JSON.stringify(value));
    }
    const key = this.#options.apiKey?.trim();
    const init: RequestInit = {
      method: route.method,
      headers: { ...headers, "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) },
      body: route.body ? toJson(Object.fromEntries(left)) : null,
      redirect: "manual", // a redirect can turn a write into a GET
    };
    return { url, init };
  }

  #limits(options: RequestOptions) {
    const timeout = options.timeoutSeconds ?? this.#options.timeoutSeconds ?? 30;
    const retryFor = options.retryForSeconds ?? this.#options.retryForSeconds ?? 15;
    if (!(timeout > 0 && timeout <= 86_400 && retryFor >= 0)) {
      throw refusal(
        "configuration_error",
        "timeoutSeconds must be above 0 and at most a day, and retryForSeconds 0 or more.",
      );
    }
    return { timeoutMs: timeout * 1000, retryForMs: retryFor * 1000 };
  }

  /** The options for a request that the server may hold for some seconds before it answers. */
  allowingWait(seconds: number, options: RequestOptions): RequestOptions {
    return { ...options, timeoutSeconds: this.#limits(options).timeoutMs / 1000 + seconds };
  }

  async #failure(response: Response): Promise<Error> {
    const { status } = response;
    let problem: Schemas["Problem"] | undefined;
    if (hasType(response, "application/problem+json")) problem = (await response.json()) as Schemas["Problem"];
    else await response.body?.cancel();
    // turnlog's own 500 is a fault that another try would meet again. A proxy's need not be.
    if (RETRIED.includes(status) || (status === 500 && !problem?.code)) {
      return new Outage(problem?.detail ?? `it answered ${status}`, retryAfterMs(response));
    }
    if (problem?.code) return new TurnlogError(problem);
    const code = { 401: "unauthorized", 403: "forbidden", 413: "too_large" }[status] ?? "configuration_error";
    const detail = `${this.#url.origin} answered ${status}, and not as a turnlog server does.`;
    return new TurnlogError({ status, code, detail });
  }
}

export function anySignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}

/** Waits, but no longer than until the signal aborts. */
export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

function segment(name: string, value: unknown): string {
  // `fetch` takes "." and ".." for steps in the path even when they are encoded, which would name another route.
  if (typeof value !== "string" || ["", ".", ".."].includes(value) || /\p{Surrogate}/u.test(value)) {
    throw refusal("invalid_request", `${name} must be printable text, other than "", "." and "..".`);
  }
  return encodeURIComponent(value);
}

export function toJson(body: object): string {
  try {
    return JSON.stringify(body);
  } catch (cause) {
    throw refusal("invalid_request", `The request cannot be written as JSON: ${rootCause(cause)}`, { cause });
  }
}

function hasType(response: Response, mediaType: string): boolean {
  return response.headers.get("content-type")?.startsWith(mediaType) ?? false;
}

function retryAfterMs(response: Response): number {
  const value = response.headers.get("retry-after") ?? "0";
  const milliseconds = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return milliseconds > 0 ? milliseconds : 0;
}

function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause === undefined ? "" : rootCause(error.cause)) || error.message;
}
