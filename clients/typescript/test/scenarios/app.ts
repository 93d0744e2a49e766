/** One request of a small application, with turnlog or without. Run as a program, it takes a Job as JSON. */

import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as ai from "ai";
import { connect, TurnlogError } from "turnlog";
import * as turnlog from "turnlog/ai";
import { z } from "zod";
import { chatModel } from "../support/model.js";
import { waitUntil } from "../support/servers.js";

export type Loop = "generateText" | "streamText";

export interface Job {
  loop: Loop;
  folder: string;
  modelUrl: string;
  storeUrl: string | undefined;
  /** A user's message. Without one, the request approves the run that was last left waiting. */
  text: string | undefined;
  options: turnlog.RunOptions;
}

/** Returns the name of the request's error, if it has one. */
export async function handle(job: Job): Promise<string | undefined> {
  const file = (name: string) => join(job.folder, name);
  const load = (name: string) =>
    existsSync(file(name)) ? (JSON.parse(readFileSync(file(name), "utf8")) as ai.ModelMessage[]) : [];
  const save = (name: string, messages: ai.ModelMessage[]) => {
    writeFileSync(file(name), JSON.stringify(messages));
  };
  const effect = (name: string, work: () => string | Promise<string>) =>
    ai.tool({
      inputSchema: z.object({}),
      execute() {
        appendFileSync(file("effects"), `${name}\n`);
        return work();
      },
    });

  const messages: ai.ModelMessage[] =
    job.text === undefined ? load("approved") : [...load("history"), { role: "user", content: job.text }];
  if (!job.storeUrl) save("history", messages);
  const all = [...messages];
  let failure: unknown;
  const settings = {
    model: chatModel(job.modelUrl),
    messages,
    maxRetries: 0,
    stopWhen: ai.isStepCount(5),
    tools: {
      charge: effect("charge", () => "charged 42"),
      hang: effect("hang", () => waitUntil(() => existsSync(file("release"))).then(() => "hang finished")),
      refund: effect("refund", () => "refunded"),
    },
    toolApproval: { refund: "user-approval" as const },
    onError: ({ error }: { error: unknown }) => void (failure ??= error),
    // The results of approved calls are in no step.
    onEnd({ responseMessages }: { responseMessages: ai.ModelMessage[] }) {
      if (!job.storeUrl) save("history", [...messages, ...responseMessages]);
    },
    onStepEnd({ response, content }: { response: { messages: ai.ModelMessage[] }; content: { type: string }[] }) {
      all.push(...response.messages);
      if (!job.storeUrl) save("history", all);
      const request = content.find((part): part is ai.ToolApprovalRequest => part.type === "tool-approval-request");
      if (!request) return;
      const approval = { type: "tool-approval-response", approvalId: request.approvalId, approved: true } as const;
      save("approved", [...all, { role: "tool", content: [approval] }]);
    },
  };

  try {
    const chat = job.storeUrl && connect(job.storeUrl).conversation(job.folder);
    if (job.loop === "generateText") {
      await (chat ? turnlog.generateText(chat, settings, job.options) : ai.generateText(settings));
    } else {
      const result = chat ? await turnlog.streamText(chat, settings, job.options) : ai.streamText(settings);
      await result.consumeStream({ onError: (error) => void (failure ??= error) });
    }
  } catch (error) {
    failure = error;
  }
  if (failure instanceof TurnlogError) return failure.code;
  return (failure as Error | undefined)?.name.replace(/^AI_/, "");
}

if (process.argv[1] === import.meta.filename) await handle(JSON.parse(process.argv[2] ?? "") as Job);
