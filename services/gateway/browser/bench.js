// How long the page takes to show a list of many goals, and a goal with a large diff, in a browser with a cold cache.
// Usage: npm run bench -- [GOALS] [DIFF_BYTES]

/** @import { IncomingMessage } from "node:http" */

import { request } from "node:http";
import { largeDiff } from "./scenes.js";
import { startStack } from "./stack.js";

const [GOALS = 100_000, DIFF_BYTES = 5_000_000] = process.argv.slice(2).map(Number);
const WRITERS = 64;
const RUNS = 7;

const { admin, browser, stop } = await startStack();
const owner = await admin.tenant("bench", { requests_per_second: 1_000_000 });

/**
 * `fetch` would spend minutes of CPU on this many requests.
 * @param {string} number
 */
async function setGoal(number) {
  const headers = { authorization: `Bearer ${owner.token}`, "content-type": "application/json" };
  /** @type {IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    const sent = request(`${owner.url}/v1/sessions/s${number}/goal`, { method: "POST", headers }, resolve);
    sent.on("error", reject).end(JSON.stringify({ objective: `Goal number ${number}` }));
  });
  if (response.resume().statusCode !== 200) throw new Error(`setting a goal answered ${String(response.statusCode)}`);
}

/**
 * From the start of navigation, sign-in included, to the frame after `selectors` all match.
 * @param {string} address
 * @param {string[]} selectors
 */
async function timeToShow(address, selectors) {
  const page = await browser.newPage();
  await page.goto(address, { waitUntil: "commit" });
  const shown = await page.evaluate(async (selectors) => {
    const frame = () => new Promise((resolve) => requestAnimationFrame(resolve));
    while (!selectors.every((selector) => document.querySelector(selector))) await frame();
    await frame();
    return performance.now();
  }, selectors);
  await page.close();
  return Math.round(shown);
}

/**
 * @param {string} what
 * @param {string} view
 * @param {Record<string, string>} params
 * @param {string[]} selectors
 */
async function measure(what, view, params, selectors) {
  const times = [];
  for (let run = 0; run < RUNS; run++) times.push(await timeToShow(await owner.address(view, params), selectors));
  times.sort((a, b) => a - b);
  console.log(`${what}: median ${String(times[RUNS >> 1])} ms, worst ${String(times.at(-1))} ms of ${String(RUNS)}`);
}

try {
  await owner.set("large", { objective: "The oldest goal, with a large diff", limits: { max_rounds: 1 } });
  await owner.round("large", { diff: largeDiff(DIFF_BYTES) });
  let made = 1;
  const write = async () => {
    while (made < GOALS) await setGoal(String(made++));
  };
  await Promise.all(Array.from({ length: WRITERS }, write));
  // The chip appears only once the counts have arrived.
  await measure(`a list of ${String(GOALS)} goals`, "goals", {}, [".rows li", ".stuck .chip"]);
  await measure("a search that only the oldest matches", "goals", { q: "oldest" }, [".rows li", ".stuck .chip"]);
  await measure(`a goal with a diff of ${String(DIFF_BYTES)} bytes`, "goal", { session: "large" }, [
    ".banner",
    ".added",
  ]);
} finally {
  await stop();
}
