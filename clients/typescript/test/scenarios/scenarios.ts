/** The scenarios of docs/guides/frameworks.md. Each returns what it observed, in words. */

import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "turnlog";
import { MockModel } from "../support/model.js";
import { collect, waitUntil, type TurnlogServer } from "../support/servers.js";
import { handle, type Job, type Loop } from "./app.js";

/** One conversation. Its requests share nothing but files and the server. */
class Trial {
  readonly children: ChildProcess[] = [];

  constructor(
    readonly job: Omit<Job, "text" | "options">,
    readonly model: MockModel,
  ) {}

  /** Runs a request to its end, by default after any lease that is left. Returns the name of its error. */
  send(text?: string, options: Job["options"] = { on_busy: "wait", wait_seconds: 120 }) {
    return handle({ ...this.job, text, options });
  }

  count(effect: string): number {
    const file = join(this.job.folder, "effects");
    return existsSync(file)
      ? readFileSync(file, "utf8")
          .split("\n")
          .filter((line) => line === effect).length
      : 0;
  }

  async events() {
    return this.job.storeUrl ? collect(connect(this.job.storeUrl).conversation(this.job.folder).events()) : undefined;
  }

  /** Starts a process with a request whose `charge` has finished, and whose `hang` has not. */
  async startHanging(lease_seconds: number) {
    const job: Job = { ...this.job, text: "call charge hang", options: { lease_seconds } };
    const words = ["--import", "tsx", join(import.meta.dirname, "app.ts"), JSON.stringify(job)];
    const child = spawn(process.execPath, words, { stdio: "inherit" });
    this.children.push(child);
    const exited = once(child, "exit");
    await waitUntil(async () => {
      if (child.exitCode !== null) throw new Error("The tools never ran.");
      if (!this.count("charge") || !this.count("hang")) return false;
      return (await this.events())?.some((event) => event.type === "ToolOutputRecorded") ?? true;
    });
    if (!this.job.storeUrl) await sleep(500); // for the SDK to report what it can
    return { child, exited };
  }

  release(): void {
    writeFileSync(join(this.job.folder, "release"), "");
  }
}

const times = (count: number) => ["never", "once", "twice"][count] ?? `${count} times`;

export const scenarios: Record<string, (trial: Trial) => Promise<string>> = {
  async "SIGKILL, then a new message"(trial) {
    const { child, exited } = await trial.startHanging(2);
    child.kill("SIGKILL");
    await exited;
    const error = await trial.send("Was I charged?");
    if (error) return `\`${error}\``;
    const charge = trial.model.outputs("charge").join();
    if (!charge) return "both calls and the charge vanish";
    if (charge !== "charged 42") return "the charge is reported as not completed";
    const honest = trial.model.outputs("hang").join().includes("outcome is unknown");
    return `the charge's result is kept; \`hang\` is ${honest ? "unknown" : "misreported"}`;
  },

  async "Two requests at once"(trial) {
    const { exited } = await trial.startHanging(600);
    const error = await trial.send("call charge", {});
    trial.release();
    await exited;
    const after = await trial.send("Anything else?");
    const failed = error === "turn_in_progress" ? "the second is refused" : `the second fails: \`${String(error)}\``;
    const seen = [error ? failed : "both run", `charged ${times(trial.count("charge"))}`];
    if (after) seen.push(`then \`${after}\``);
    else if (!error && trial.model.heard("call charge") < 2) seen.push("the second's messages are lost");
    return seen.join("; ");
  },

  async "A result after its repair"(trial) {
    const { child, exited } = await trial.startHanging(2);
    child.kill("SIGSTOP");
    const first = await trial.send("Was I charged?");
    trial.release();
    child.kill("SIGCONT");
    await exited;
    const error = first ?? (await trial.send("And now?"));
    if (error) return `\`${error}\``;
    if (!trial.model.heard("Was I charged?")) return "the late run overwrites the newer message";
    const outputs = trial.model.outputs("hang");
    const aborted = outputs.length === 1 && outputs.join().includes("unknown");
    return aborted && trial.model.heard("hang finished") === 1 ? "one output, and a notice" : "the result is lost";
  },

  async "An approval, sent twice"(trial) {
    const error = (await trial.send("call refund")) ?? (await trial.send());
    if (error) throw new Error(`A plain approval failed: ${error}`);
    await trial.send();
    const after = await trial.send("Thanks.");
    return `refunds ${times(trial.count("refund"))}${after ? `; then \`${after}\`` : ""}`;
  },

  async "An approval, after a new message"(trial) {
    await trial.send("call refund");
    const error = await trial.send("Never mind.");
    if (error) return `the new message fails: \`${error}\``;
    const told = trial.model.outputs("refund").join().includes("was not run");
    await trial.send();
    return trial.count("refund") ? "refunds all the same" : `no refund${told ? "; the model is told so" : ""}`;
  },

  async "A retried append"(trial) {
    trial.model.down = true;
    await trial.send("Where is my order?");
    trial.model.down = false;
    const error = (await trial.send("Where is my order?")) ?? (await trial.send("Thanks."));
    return error ? `\`${error}\`` : `stored ${times(trial.model.heard("Where is my order?"))}`;
  },
};

/** The scenario's row of the table, with each of the SDK's loops, first without turnlog and then with it. */
export async function row(name: string, server: TurnlogServer): Promise<string> {
  const cells = [];
  for (const storeUrl of [undefined, server.url]) {
    const seen = new Set<string | undefined>();
    for (const loop of ["generateText", "streamText"] satisfies Loop[]) {
      const model = await new MockModel().start();
      const folder = mkdtempSync(join(server.folder, "trial-"));
      const trial = new Trial({ loop, folder, storeUrl, modelUrl: model.url }, model);
      try {
        seen.add(await scenarios[name]?.(trial));
        if (storeUrl) model.assertEachRequestIsAPrefixOfTheNext();
      } finally {
        for (const child of trial.children) child.kill("SIGKILL");
        model.close();
      }
    }
    cells.push([...seen].join(", but streamed: "));
  }
  return `| ${name} | ${cells.join(" | ")} |`;
}
