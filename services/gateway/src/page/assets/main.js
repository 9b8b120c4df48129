// Signs in, draws the bar, and shows the view that the address names.

/** @import { Identity, RedeemedTicket } from "api" */
/** @import { Place } from "./widgets.js" */

import { Refusal, hasToken, keepToken, read, write } from "./api.js";
import { draw, h, part } from "./dom.js";
import { capitalised } from "./format.js";
import { showGoal } from "./goal.js";
import { showGoals } from "./goals.js";
import { describeError, showFailure } from "./live.js";
import { showLoops } from "./loops.js";
import { showSystem } from "./system.js";
import { showTenants } from "./tenants.js";
import { showUsage } from "./usage.js";
import { button, link } from "./widgets.js";

/** @type {Map<string, (place: Place) => void>} */
const VIEWS = new Map([
  ["goals", showGoals],
  ["goal", showGoal],
  ["loops", showLoops],
  ["usage", showUsage],
  ["tenants", showTenants],
  ["system", showSystem],
]);
/** @type {Partial<Record<Identity["role"], string[]>>} the roles that may use the page, and their sections */
const SECTIONS = {
  viewer: ["goals", "loops"],
  owner: ["goals", "loops", "usage"],
  admin: ["goals", "loops", "usage", "tenants", "system"],
};
const THEME = "goalpost.theme";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leave = new AbortController();
/** @type {Identity | undefined} */
let identity;
let shown = "";

async function route() {
  leave.abort();
  const { signal } = (leave = new AbortController());
  const [named = "", query] = location.hash.slice(1).split(/\?(.*)/s);
  const { ticket, ...params } = Object.fromEntries(new URLSearchParams(query));
  try {
    if (ticket) await redeem(ticket, link(VIEWS.has(named) ? named : "goals", params));
    if (hasToken()) identity ??= await read("whoami");
  } catch (error) {
    showSignIn(describeError(error));
    return;
  }
  if (signal.aborted) return;
  if (identity && SECTIONS[identity.role]) show(named, { root: h("div"), params, identity, signal });
  else showSignIn(identity ? "This page needs a viewer's, an owner's or the admin's token." : "");
}

/**
 * @param {string} ticket
 * @param {string} address the same place, without the ticket
 */
async function redeem(ticket, address) {
  history.replaceState(null, "", address);
  try {
    keepToken(/** @type {RedeemedTicket} */ (await write("POST", "tickets/redeem", { ticket })).token);
    identity = undefined;
  } catch (error) {
    // A spent address still leads to its goal in a tab that is signed in.
    if (!(hasToken() && error instanceof Refusal)) throw error;
  }
}

/**
 * @param {string} named
 * @param {Place} place
 */
function show(named, place) {
  const { identity, params } = place;
  let name = named === "goal" || SECTIONS[identity.role]?.includes(named) ? named : "goals";
  if (identity.session) [name, params.session] = ["goal", identity.session];
  document.title = `${capitalised(name)} · goalpost`;
  drawBar(name, place);
  showFailure(null);
  main.replaceChildren(place.root);
  VIEWS.get(name)?.(place);
  if (shown) main.focus({ preventScroll: true });
  window.scrollTo(0, 0);
  shown = name;
}

/**
 * @param {string} current
 * @param {Place} place
 */
function drawBar(current, { identity, params: { tenant } }) {
  const names = identity.session ? [] : (SECTIONS[identity.role] ?? []);
  const tab = (/** @type {string} */ name) => {
    const here = name === (current === "goal" ? "goals" : current);
    const href = link(name, { tenant: name === "tenants" ? null : tenant });
    return h("a", { href, "data-key": name, "aria-current": here && "page" }, capitalised(name));
  };
  const who = [identity.tenant ?? tenant, identity.role].filter(Boolean).join(" · ");
  const signOut = () => {
    keepToken(null);
    location.reload();
  };
  draw(
    part("bar"),
    brand(),
    h("nav", { "aria-label": "Sections" }, names.map(tab)),
    h("span", { class: "who" }, who),
    button("Theme", switchTheme, "quiet"),
    button("Sign out", signOut, "quiet"),
  );
}

const brand = () => h("a", { class: "brand", href: "#" }, h("img", { src: "page/icon.svg", alt: "" }), "goalpost");

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  // Switching back returns to following the system.
  if ((localStorage.getItem(THEME) ?? system) === system)
    localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(THEME);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** @param {string} failure */
function showSignIn(failure) {
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    keepToken(token.value.trim());
    identity = undefined;
    void route();
  };
  draw(part("bar"), brand());
  main.replaceChildren(
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h("h1", {}, "Sign in"),
      h("p", {}, "Run ", h("code", {}, "goalpost page"), " for an address that signs you in, or paste a token."),
      h("label", {}, "Token", token),
      h("p", { class: "failure", role: "alert" }, capitalised(failure)),
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
  token.focus();
}

applyTheme();
window.addEventListener("hashchange", () => void route());
void route();
