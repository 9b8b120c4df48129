// The deployment's tenants, for its admin.

/** @import { Tenant, TenantPage } from "api" */
/** @import { Place } from "./widgets.js" */

import { read } from "./api.js";
import { draw, h } from "./dom.js";
import { keepFresh } from "./live.js";
import { ago, empty, link, pager, table } from "./widgets.js";

const PAGE_SIZE = 50;

/** @param {Place} place */
export function showTenants({ root, params: { cursor }, signal }) {
  const list = h("div");
  root.append(h("h1", {}, "Tenants"), list);
  keepFresh(signal, async () => {
    const page = /** @type {TenantPage} */ (await read("tenants", { cursor, limit: PAGE_SIZE }));
    const body = page.tenants.length
      ? table(["Tenant", "Verifier", "Ceilings", "Webhook", "Created", "Spending"], page.tenants.map(row))
      : empty("No tenants yet. Create one with ", h("code", {}, "goalpost tenant create"), ".");
    draw(list, h("div", { class: "card" }, body), pager("tenants", { cursor }, page.next_cursor));
  });
}

/** @param {Tenant} tenant */
function row({ id, verifier, ceilings, webhook, created_at }) {
  const set = Object.entries(ceilings ?? {}).map(([name, value]) => `${name} ${String(value)}`);
  const or = (/** @type {string | undefined} */ text, /** @type {string} */ otherwise) =>
    text?.length ? text : h("span", { class: "muted" }, otherwise);
  return [
    h("a", { href: link("goals", { tenant: id }) }, h("strong", {}, id)),
    or(verifier?.model, "Default"),
    or(set.join(", "), "None"),
    or(webhook ? URL.parse(webhook.url)?.host : undefined, "None"),
    ago(created_at),
    h("a", { href: link("usage", { tenant: id }) }, "Usage"),
  ];
}
