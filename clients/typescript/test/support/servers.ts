/** Servers on loopback: a real `turnlog serve`, and plain HTTP handlers. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { python, pythonEnvironment } from "../../scripts/python.js";

/** Polls for what another process is about to do. */
export async function waitUntil<T>(condition: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + 120_000;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error("The condition never came true.");
    await sleep(20);
  }
}

export class TurnlogServer {
  url = "";
  pid: number | undefined;
  readonly folder = mkdtempSync(join(tmpdir(), "turnlog-"));
  #stop: (signal: NodeJS.Signals) => Promise<unknown> = () => Promise.resolve();

  /** After a `stop`, it comes back on the same port and database. */
  async start(): Promise<this> {
    const port = this.url ? new URL(this.url).port : "0";
    const options = { cwd: this.folder, env: pythonEnvironment };
    const child = spawn(python, ["-m", "turnlog", "serve", "--port", port], options);
    this.pid = child.pid;
    const exited = once(child, "exit");
    this.#stop = (signal) => (child.kill(signal), exited);
    let log = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (log += String(data)));
    this.url = await waitUntil(() => {
      if (child.exitCode !== null) throw new Error(log);
      return /http:\/\/[\d.]+:\d+/.exec(log)?.[0];
    });
    await waitUntil(() =>
      fetch(`${this.url}/healthz`).then(
        (response) => response.ok,
        () => false,
      ),
    );
    return this;
  }

  command(...words: string[]): string {
    const options = { cwd: this.folder, env: pythonEnvironment, encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync(python, ["-m", "turnlog", ...words], options);
  }

  stop(signal: NodeJS.Signals) {
    return this.#stop(signal);
  }

  async close(): Promise<void> {
    await this.stop("SIGKILL");
    rmSync(this.folder, { recursive: true });
  }
}

export async function listen(handle: (request: IncomingMessage, response: ServerResponse) => unknown) {
  const server = createServer((request, response) => void handle(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close().closeAllConnections();
    },
  };
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
