// A real goalpost and a real browser. Only the verifier's model is scripted, and this file plays the host.

/** @import { Commands, Goal, GoalSettings, IssuedToken, PageTicket } from "api" */
/** @import { AddressInfo, Server } from "node:net" */

import { execSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const PATIENCE_MS = 120_000;
export const ADMIN = randomUUID();

const BINARY = process.env.PAGE_BINARY ?? join(import.meta.dirname, "../../../target/debug/goalpost");
const PATH = `${join(import.meta.dirname, "../../../.tools/bin")}:${process.env.PATH ?? ""}`;

const installedChromium = () => execSync("command -v chromium", { env: { PATH }, encoding: "utf8" }).trim();

/**
 * Asks until `probe` gives something.
 * @template T
 * @param {() => Promise<T | false | undefined>} probe
 */
export async function eventually(probe) {
  for (const start = Date.now(); Date.now() - start < PATIENCE_MS; await sleep(50)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${probe.toString()}`);
}

/** @param {Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${String(/** @type {AddressInfo} */ (server.address()).port)}`;
}

/** @typedef {{id: string, met: boolean, reason: string, evidence: string[]}[]} Verdict */

export async function startStack() {
  const script = { verdict: /** @type {Verdict} */ ([]) };
  const model = createServer((request, response) => {
    const choices = [{ finish_reason: "stop", message: { content: JSON.stringify({ items: script.verdict }) } }];
    const answer = JSON.stringify({ choices, usage: { prompt_tokens: 900, completion_tokens: 120 } });
    request.resume().on("end", () => response.setHeader("content-type", "application/json").end(answer));
  });
  // The model goes first, or it could be given the port that was just freed for goalpost.
  const modelAddress = await listen(model);
  const spare = createServer();
  const address = await listen(spare);
  await once(spare.close(), "close");
  const folder = await mkdtemp(join(tmpdir(), "goalpost-page-"));
  // Under root, Postgres runs as another user.
  await chmod(folder, 0o755);
  const env = {
    PATH,
    HOME: folder,
    GOALPOST_ADMIN_TOKEN: ADMIN,
    GOALPOST_VERIFIER_URL: `http://${modelAddress}/v1`,
    GOALPOST_VERIFIER_MODEL: "scripted",
    GOALPOST_LOG_LEVEL: "warn",
  };
  const up = spawn(BINARY, ["up", "--data-dir", join(folder, "data"), "--listen", address], {
    env,
    stdio: ["ignore", "ignore", "inherit"],
  });
  const ended = once(up, "exit");
  process.on("exit", () => up.kill());
  const url = `http://${address}`;
  await eventually(async () => {
    if (up.exitCode !== null) throw new Error("goalpost did not start");
    return (await fetch(`${url}/readyz`).catch(() => undefined))?.ok;
  });
  const browser = await chromium.launch({ executablePath: process.env.PAGE_BROWSER ?? installedChromium() });
  const stop = async () => {
    await browser.close();
    up.kill();
    await ended;
    model.close().closeAllConnections();
    await rm(folder, { recursive: true });
  };
  return { admin: new Api(url, ADMIN, script), browser, stop };
}

export class Api {
  /**
   * @param {string} url
   * @param {string} token
   * @param {{verdict: Verdict}} script what the model answers next
   */
  constructor(url, token, script) {
    this.url = url;
    this.token = token;
    this.script = script;
  }

  /**
   * @template T
   * @param {string} line a method, and a path below `/v1/`
   * @param {unknown} [body]
   * @returns {Promise<T>}
   */
  async call(line, body) {
    const [method, path = ""] = line.split(" ");
    const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json" };
    const response = await fetch(`${this.url}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${line}: ${await response.text()}`);
    /** @type {unknown} */
    const answer = response.status === 204 ? null : await response.json();
    return /** @type {T} */ (answer);
  }

  /**
   * Creates a tenant, and gives its owner.
   * @param {string} id
   * @param {object} [settings]
   */
  async tenant(id, settings) {
    await this.call("POST tenants", { id, ...settings });
    return this.as(id, "owner");
  }

  /**
   * @param {string} tenant
   * @param {string} role
   */
  async as(tenant, role) {
    const { token } = /** @type {IssuedToken} */ (await this.call(`POST tenants/${tenant}/tokens`, { role }));
    return new Api(this.url, token, this.script);
  }

  /**
   * An address that signs in with this token.
   * @param {string} view
   * @param {Record<string, string>} [params]
   */
  async address(view, params) {
    const { ticket } = /** @type {PageTicket} */ (await this.call("POST tickets", {}));
    return `${this.url}/#${view}?${new URLSearchParams({ ...params, ticket }).toString()}`;
  }

  /**
   * @template T
   * @param {string} session
   * @param {string} line a method, and a path below the session
   * @param {unknown} [body]
   * @returns {Promise<T>}
   */
  on(session, line, body) {
    const name = encodeURIComponent(session.replace(/^\.\.?$/, "\x7f$&"));
    return this.call(line.replace(" ", ` sessions/${name}/`), body);
  }

  /**
   * @param {string} session
   * @returns {Promise<Goal>}
   */
  goal(session) {
    return this.on(session, "GET goal");
  }

  /**
   * @param {string} session
   * @param {GoalSettings} settings
   */
  async set(session, settings) {
    const { id } = /** @type {Goal} */ (await this.on(session, "POST goal", settings));
    await this.send(session, { type: "attached", goal: id, baseline: "first" });
  }

  /**
   * @param {string} session
   * @param {...({type: string} & Record<string, unknown>)} events
   */
  async send(session, ...events) {
    const named = events.map((event) => ({ ...event, id: randomUUID(), type: `session.${event.type}` }));
    await this.on(session, "POST events", named);
  }

  /**
   * Plays the round on offer, and waits until it is judged.
   * @param {string} session
   * @param {{diff: string, calls?: object[], checks?: object[], verdict?: Verdict}} turn
   */
  async round(session, { calls = [], verdict = [], ...result }) {
    const { commands } = /** @type {Commands} */ (await this.on(session, "GET commands?after=0"));
    this.script.verdict = verdict;
    await this.send(
      session,
      { type: "execution.started", command: commands.findLast((command) => "round" in command)?.seq },
      ...calls.map((call) => ({ type: "tool.finished", ...call })),
      {
        type: "execution.succeeded",
        ...result,
        usage: { input: 41_200, output: 3100, cost_usd: 0.17, model: "scripted" },
      },
    );
    await eventually(async () => (await this.goal(session)).waiting_on !== "verifier");
  }
}

/**
 * A file's part of a diff, with one hunk at its first line.
 * @param {string} path
 * @param {string[]} lines each starting with `+`, `-` or a space
 */
export function patch(path, lines) {
  const count = (/** @type {string} */ other) => String(lines.filter((line) => !line.startsWith(other)).length);
  const head = `diff --git a/${path} b/${path}\nindex 1111111..2222222 100644\n--- a/${path}\n+++ b/${path}\n`;
  return `${head}@@ -1,${count("+")} +1,${count("-")} @@\n${lines.join("\n")}\n`;
}
