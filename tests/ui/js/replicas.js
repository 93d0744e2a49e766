// The two replicas that test_real_clients.py has started, and the folder that they share.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const { folder, replicas } = JSON.parse(process.env.SHOP);
let turn = 0;

/** Each request goes to the next replica. */
export const balanced = (path, options) => fetch(replicas[turn++ % replicas.length].url + path, options);
export const through = (replica) => (path, options) => fetch(replica.url + path, options);

const read = (name) => (existsSync(`${folder}/${name}`) ? readFileSync(`${folder}/${name}`, "utf8") : "");
export const refunds = (order) => read("ledger").split("\n").filter((line) => line === String(order)).length;
export const open = (gate) => writeFileSync(`${folder}/${gate}`, "");

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(10)) {
    if (Date.now() > deadline) throw new Error(`This never came true: ${condition}`);
  }
}

/** The replica whose worker is held up at a gate, and the other. */
export async function atGate(gate) {
  await until(() => read(`${gate}.pid`));
  const isIt = ({ pid }) => pid === Number(read(`${gate}.pid`));
  return [replicas.find(isIt), replicas.find((replica) => !isIt(replica))];
}

export function kill(replica) {
  process.kill(replica.pid, "SIGKILL");
  replicas.splice(replicas.indexOf(replica), 1);
  open("later");
}
