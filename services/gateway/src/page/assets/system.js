// Partitions and the verifier queue, for the admin. The plots show what this tab has seen since it opened.

/** @import { PartitionStatus, QueueStatus, Status } from "api" */
/** @import { Place } from "./widgets.js" */

import { read } from "./api.js";
import { draw, h } from "./dom.js";
import { compact, duration, plural, whole } from "./format.js";
import { keepFresh } from "./live.js";
import { plot } from "./plot.js";
import { card, empty, link, table, tiles } from "./widgets.js";

const SAMPLES = 60;

/** @typedef {{at: number, lanes: number, commits: number, rate: number, waiting: number, running: number}} Sample */

/** @type {Sample[]} */
const samples = [];

/** @param {Place} place */
export function showSystem({ root, signal }) {
  const body = h("div", { class: "stack" });
  root.append(h("h1", {}, "System"), body);
  keepFresh(signal, async () => {
    const status = /** @type {Status} */ (await read("status"));
    remember(status);
    const halves = [...plots(), partitions(status.partitions), busiest(status.queue)];
    draw(body, warnings(status), figures(status), h("div", { class: "pair" }, halves));
  });
}

/** @param {Status} status */
function remember({ partitions, queue }) {
  const [at, last] = [Date.now(), samples.at(-1)];
  // The partitions of one lane share its lease and its count of commits.
  const lanes = new Map(
    partitions.map((held) => [[held.driver, held.lease_expires_at, held.batches].join(), held.batches]),
  );
  const commits = [...lanes.values()].reduce((sum, batches) => sum + batches, 0);
  const rate =
    last?.lanes === lanes.size ? (1000 * Math.max(0, commits - last.commits)) / Math.max(1, at - last.at) : 0;
  samples.push({ at, lanes: lanes.size, commits, rate, waiting: queue?.waiting ?? 0, running: queue?.running ?? 0 });
  if (samples.length > SAMPLES) samples.shift();
}

/** @param {Status} status */
function warnings({ partitions, queue }) {
  const unheld = partitions.filter(({ driver }) => !driver).length;
  const warning = (/** @type {string} */ headline, /** @type {string} */ detail) =>
    h("section", { class: "banner bad", "data-key": detail }, h("div", {}, h("h2", {}, headline), h("p", {}, detail)));
  return [
    unheld > 0 &&
      warning(`${plural(unheld, "partition")} without a driver`, "Their sessions wait until one takes them."),
    !queue && warning("No verifier answers", "Finished turns wait until one is running."),
    ...(queue?.slowed_providers ?? []).map(({ model }) =>
      warning("A provider is limiting its rate", `${model ?? "The deployment's verifier"} gets fewer calls for now.`),
    ),
  ];
}

/** @param {Status} status */
function figures({ queue, pending_webhooks, version }) {
  return tiles([
    ["Verifications waiting", whole(queue?.waiting ?? 0)],
    ["Longest wait", duration((queue?.oldest_wait_ms ?? 0) / 1000)],
    ["Slots in use", `${whole(queue?.running ?? 0)} / ${whole(queue?.slots ?? 0)}`],
    ["Verifiers", whole(queue?.workers ?? 0)],
    ["Webhooks pending", whole(pending_webhooks)],
    ["Version", version],
  ]);
}

function plots() {
  const columns = (/** @type {(sample: Sample) => number[]} */ values) => [
    ...Array.from({ length: SAMPLES - samples.length }, () => ({ label: "", values: [] })),
    ...samples.map((sample) => ({ label: new Date(sample.at).toLocaleTimeString(), values: values(sample) })),
  ];
  return [
    plot(
      "Commits a second",
      ["Commits"],
      columns(({ rate }) => [rate]),
      compact,
    ),
    plot(
      "Verifier queue",
      ["Running", "Waiting"],
      columns(({ running, waiting }) => [running, waiting]),
      compact,
    ),
  ];
}

/** @param {PartitionStatus[]} all */
function partitions(all) {
  const cell = (/** @type {PartitionStatus} */ { partition }) => h("li", {}, partition);
  const groups = [...Map.groupBy(all, ({ driver }) => driver)].map(([driver, held]) =>
    h(
      "div",
      { class: driver ? "driver busy" : "driver bad" },
      h("h3", {}, driver ?? "No driver", h("span", { class: "count" }, held.length)),
      h("ul", {}, held.map(cell)),
    ),
  );
  return card("Partitions", plural(all.length, "partition"), groups);
}

/** @param {QueueStatus | null | undefined} queue */
function busiest(queue) {
  const rows = (queue?.tenants ?? []).map(({ tenant, waiting, running }) => [
    h("a", { href: link("goals", { tenant }) }, tenant),
    whole(waiting),
    whole(running),
  ]);
  return card(
    "Queue by tenant",
    null,
    rows.length ? table(["Tenant", "#Waiting", "#Running"], rows) : empty("The queue is empty."),
  );
}
