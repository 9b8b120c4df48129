/** @import { Commands } from "api" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */
/** @import { TestContext } from "node:test" */

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { everyState, largeDiff, skippedTest } from "./scenes.js";
import { PATIENCE_MS, eventually, patch, startStack } from "./stack.js";

const { admin, browser, stop } = await startStack();

/**
 * A tab whose test fails on any script error, breach of the content policy, or request to another origin.
 * @param {TestContext} t
 * @param {string} address
 * @param {BrowserContextOptions} [options]
 */
async function open(t, address, options) {
  const page = await browser.newPage(options);
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (line) => line.type() === "error" && !line.text().startsWith("Failed to load") && faults.push(line.text()),
  );
  page.on("request", (request) => request.url().includes(admin.url) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  return page;
}

/**
 * @param {Page} page
 * @param {string} name
 */
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();

/**
 * @param {Page} page
 * @param {string} name
 */
const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

/**
 * @param {Page} page
 * @param {number} count
 */
const listed = (page, count) => eventually(async () => (await page.locator(".rows li").count()) === count);

await test("an address signs in once, and leaves no secret behind", async (t) => {
  const owner = await admin.tenant("tickets");
  const address = await owner.address("goals");
  assert.ok(!address.includes(owner.token));
  const first = await open(t, address);
  await first.getByText("No goals yet").waitFor();
  assert.equal(first.url(), `${admin.url}/#goals`);

  const second = await open(t, address);
  await second.getByText("used already").waitFor();
  await second.getByLabel("Token").fill(owner.token);
  await second.keyboard.press("Enter");
  await heading(second, "Goals");
  await press(second, "Sign out");
  await heading(second, "Sign in");
});

await test("the list filters, searches, updates live and works by keyboard", async (t) => {
  const owner = await admin.tenant("list");
  await everyState(owner);
  const page = await open(t, await owner.address("goals"));
  await listed(page, 5);
  await page.getByRole("link", { name: "Blocked 1" }).click();
  await listed(page, 1);
  assert.match(await page.locator(".rows").innerText(), /Bring start-up.*Out of rounds/s);

  await page.getByRole("link", { name: "The agent failed 1" }).click();
  await page.getByText("the API key has expired").waitFor();
  await press(page, "Resume all");
  await press(page, "Resume all");
  await page.getByText("No goal matches").waitFor();
  assert.ok((await owner.goal("login")).armed);

  await page.getByRole("link", { name: "All 5" }).click();
  await listed(page, 5);
  await page.keyboard.press("j");
  await owner.set("newer", { objective: "A newer goal" });
  await listed(page, 6);
  assert.match(await page.locator(":focus").innerText(), /CSV export/);
  await page.keyboard.type("/flaky");
  await listed(page, 1);
  await page.keyboard.press("Tab");
  await page.locator(".rows a").press("Enter");
  await heading(page, "Find and fix the flaky login test");
});

await test("a blocked goal shows why, with its evidence, and accepting the finding completes it", async (t) => {
  const owner = await admin.tenant("acme");
  await skippedTest(owner, "dates");
  const page = await open(t, await owner.address("goal", { session: "dates" }), {
    viewport: { width: 1200, height: 860 },
  });
  await heading(page, "Needs approval");
  await heading(page, "Round 3");
  await page.locator(".marked").waitFor();
  if (process.env.PAGE_PICTURE) await page.screenshot({ path: process.env.PAGE_PICTURE });
  await page.getByRole("region", { name: "Findings" }).getByText("asks for this test to be skipped").waitFor();
  for (const [citation, shown] of Object.entries({ "call c2": "python -m dates", "check 1": "11 passed" })) {
    await press(page, citation);
    await page.getByRole("dialog").getByText(shown).waitFor();
    await page.keyboard.press("Escape");
  }
  await press(page, "Show in the diff");
  assert.match(await page.locator(".marked:focus").innerText(), /pytest.mark.skip/);
  assert.equal(await page.locator(".marked").getAttribute("data-after"), "3");
  await press(page, "Accept this change");
  await heading(page, "Verified");
});

await test("a goal is paused, edited and resumed past its limit, and a viewer watches it live", async (t) => {
  const owner = await admin.tenant("steer");
  await owner.set("s", { objective: "Old words", acceptance: ["two\nlines"], limits: { max_rounds: 1 } });
  const watching = await open(t, await (await admin.as("steer", "viewer")).address("goal", { session: "s" }));
  const page = await open(t, await owner.address("goal", { session: "s" }));
  await press(page, "Pause");
  await press(page, "Pause");
  await heading(watching, "Paused");
  assert.equal(await watching.getByRole("button", { name: /Resume|Edit/ }).count(), 0);

  await page.getByRole("button", { name: "Resume" }).waitFor();
  await press(page, "Edit");
  await page.getByLabel("Objective").fill("New words");
  await press(page, "Add a criterion");
  await page.keyboard.type("another");
  await press(page, "Save");
  await heading(watching, "New words");
  assert.deepEqual(
    (await owner.goal("s")).items.map(({ text }) => text),
    ["New words", "two\nlines", "another"],
  );

  await press(page, "Resume");
  await heading(page, "Waiting for the agent");
  await owner.round("s", { diff: patch("a.txt", ["-before", "+after"]) });
  await watching.getByText("+after").waitFor();
  await heading(page, "Out of rounds");
  await press(page, "Resume");
  await page.getByRole("dialog").getByLabel("Rounds").fill("4");
  await press(page, "Resume");
  await watching.getByText("2 of 4").waitFor();
});

await test("an edit does not overwrite one that came first, in a session that URLs would drop", async (t) => {
  const owner = await admin.tenant("race");
  await owner.set("..", { objective: "First" });
  const page = await open(t, await owner.address("goal", { session: ".." }));
  await press(page, "Edit");
  await owner.on("..", "PATCH goal", { objective: "Theirs" });
  await page.getByLabel("Objective").fill("Mine");
  await press(page, "Save");
  await page.getByRole("dialog").getByText("revision").waitFor();
  assert.equal((await owner.goal("..")).objective, "Theirs");
});

await test("the page says when goalpost is out of reach, catches up, and notices a deleted tenant", async (t) => {
  const owner = await admin.tenant("outage");
  await owner.set("s", { objective: "Outlast an outage" });
  const page = await open(t, await owner.address("goal", { session: "s" }));
  await heading(page, "Goal set");
  await page.context().setOffline(true);
  await page.getByText("out of reach").waitFor();
  await owner.round("s", { diff: patch("a.txt", ["-before", "+after"]) });
  await page.context().setOffline(false);
  await page.getByText("+after").waitFor();
  await page.getByText("out of reach").waitFor({ state: "hidden" });
  assert.equal(await page.getByRole("heading", { name: "Round 1" }).count(), 1);
  await admin.call("DELETE tenants/outage");
  await page.getByText("revoked").waitFor();
});

await test("loops are listed, and steered in a session that has no goal", async (t) => {
  const owner = await admin.tenant("loops");
  await owner.send("s", { type: "host.ready", loop_kinds: ["shell"] });
  await owner.on("s", "POST loops", { name: "tests", kind: "shell", interval_s: 600, text: "make test" });
  const page = await open(t, await owner.address("loops"));
  await page.getByRole("link", { name: "Shell, every 10 min" }).click();
  await press(page, "Pause loop");
  await press(page, "Resume loop");
  await press(page, "Run now");
  await page.getByText("Waiting for the agent").waitFor();
  const { commands } = /** @type {Commands} */ (await owner.on("s", "GET commands?after=0"));
  const command = commands.find((command) => "run" in command)?.seq;
  await owner.send(
    "s",
    { type: "execution.started", command },
    { type: "execution.succeeded", run: { failure: "2 failed" } },
  );
  await heading(page, "Loop tests");
  await page.getByRole("region", { name: "Loops" }).getByText("2 failed").waitFor();
});

await test("hostile text stays text", async (t) => {
  const hostile = `"'></code><img src=x onerror=alert(1)><script>alert(1)</script>&amp;#?%`;
  const owner = await admin.tenant("hostile");
  await owner.set(hostile, { objective: hostile, name: hostile, acceptance: [`${hostile}\u202e`], checks: [hostile] });
  await owner.on(hostile, "POST tools/goal_progress", { summary: hostile });
  await owner.round(hostile, {
    diff: patch("<b>.js", [" a", `+${hostile}`]),
    calls: [{ call: hostile, tool: hostile, input: hostile, output: hostile }],
    checks: [{ command: hostile, exit_code: 0, output: hostile }],
    verdict: [{ id: "objective", met: true, reason: hostile, evidence: [`call:${hostile}`] }],
  });
  await owner.on(hostile, "POST goal/block", { reason: hostile });
  const page = await open(t, await owner.address("goals"));
  await page.locator(".rows a").click();
  await heading(page, hostile);
  await page.locator(".added").getByText(hostile).waitFor();
  await page.getByText(`${hostile}⟨U+202E⟩`).waitFor();
  await page.locator(".cited button").click();
  assert.equal(await page.getByRole("dialog").locator("pre").last().innerText(), hostile);
  assert.equal(await page.locator(":is(main, dialog) :is(img, script, b)").count(), 0);
  page.removeAllListeners("console");
  await assert.rejects(page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);
});

await test("a large diff is shown a page at a time, and a finding at its end is one press away", async (t) => {
  const owner = await admin.tenant("large");
  await owner.set("s", { objective: "Generate modules" });
  await owner.round("s", { diff: largeDiff(500_000) });
  const page = await open(t, await owner.address("goal", { session: "s" }));
  await press(page, "Next");
  await page.getByText("src/module1.js (continued)").waitFor();
  assert.equal(await page.locator(".added").first().getAttribute("data-after"), "141");
  assert.ok((await page.locator(".diff > *").count()) < 500);
  await page.getByLabel("Go to a file").focus();
  await page.getByLabel("Go to a file").selectOption({ label: "src/module30.js" });
  assert.equal(await page.locator(":focus").innerText(), "src/module30.js");
  await press(page, "Show in the diff");
  assert.match(await page.locator(".marked").innerText(), /pytest.mark.skip/);
});

await test("every view fits a phone and passes axe, in light and in dark", async (t) => {
  const owner = await admin.tenant("looks");
  await everyState(owner);
  await skippedTest(owner, "dates");
  await owner.on("nightly", "POST loops", { kind: "shell", interval_s: 600, text: "make test" });
  const views = {
    tenants: "looks",
    "goals?tenant=looks": "Needs attention",
    "goal?tenant=looks&session=dates": "pytest.mark.skip(reason",
    loops: "make test",
    "usage?tenant=looks": "scripted",
    system: "The queue is empty",
  };
  for (const [colorScheme, width] of /** @type {const} */ ([
    ["light", 1280],
    ["dark", 360],
  ])) {
    const page = await open(t, await admin.address("system"), { colorScheme, viewport: { width, height: 800 } });
    await heading(page, "Partitions");
    await page.evaluate(axe.source);
    for (const [view, text] of Object.entries(views)) {
      await page.goto(`${admin.url}/#${view}`);
      await page.locator("main").getByText(text).first().waitFor();
      const found = "axe.run().then(({violations}) => violations.map(({id, nodes}) => `${id}: ${nodes[0].html}`))";
      assert.deepEqual(await page.evaluate(found), [], `${view} in ${colorScheme}`);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${view} overflows`);
    }
  }
});

await stop();
