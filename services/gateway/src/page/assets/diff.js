// A unified diff, a page at a time, with findings marked on their lines.

/** @import { Item } from "api" */
/** @import { Child } from "./dom.js" */

import { draw, h } from "./dom.js";
import { plural, shorten, whole } from "./format.js";
import { button, card, download, empty } from "./widgets.js";

const PAGE_LINES = 400;
const MAX_LINE_LENGTH = 2000;
const HUNK = /^@@ -(\d+)\S* \+(\d+)/;
/** Header lines that say nothing beyond the file's name. */
const SILENT = /^(index |--- |\+\+\+ |similarity index )/;

/** @typedef {{kind: string, text: string, before?: number, after?: number}} Row */

/**
 * Numbers lines as they come. It must begin at a file's first line.
 * @returns {(text: string) => Row}
 */
function numberer() {
  let [before, after, inHunk] = [0, 0, false];
  return (text) => {
    const hunk = text.startsWith("@@") ? HUNK.exec(text) : null;
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      return { kind: "hunk", text };
    }
    if (text.startsWith("diff --git ")) {
      inHunk = false;
      return { kind: "file", text: pathOf(text) };
    }
    if (!inHunk || text.startsWith("\\")) return { kind: SILENT.test(text) ? "silent" : "hunk", text };
    if (text.startsWith("+")) return { kind: "added", text, after: after++ };
    if (text.startsWith("-")) return { kind: "removed", text, before: before++ };
    return { kind: "same", text, before: before++, after: after++ };
  };
}

/** @param {string} header `diff --git a/x b/x`, whose halves are equal unless the file was renamed */
function pathOf(header) {
  const names = header.slice("diff --git ".length);
  const [first, second] = [names.slice(0, names.length >> 1), names.slice((names.length >> 1) + 1)];
  const bare = (/** @type {string} */ name) => name.replace(/^"?[ab]\/|"$/g, "");
  return bare(first) === bare(second) ? bare(second) : bare(names).replace(/"? "?b\//, " → ");
}

/**
 * One pass that keeps the lines, the totals, and where each file starts.
 * @param {string} text
 */
function indexed(text) {
  const lines = text ? text.replace(/\n$/, "").split("\n") : [];
  const index = { text, lines, files: /** @type {{path: string, line: number}[]} */ ([]), added: 0, removed: 0 };
  const number = numberer();
  lines.forEach((text, line) => {
    const row = number(text);
    if (row.kind === "file") index.files.push({ path: row.text, line });
    if (row.kind === "added" || row.kind === "removed") index[row.kind]++;
  });
  return index;
}

export class DiffView {
  root = h("div", { id: "changes" });
  /** @type {ReturnType<typeof indexed> | null} */
  #diff = null;
  /** @type {Item[]} */
  #findings = [];
  #page = 0;
  #listsFiles = false;
  #note;

  /** @param {(finding: Item) => Child} note what is shown under a finding's line */
  constructor(note) {
    this.#note = note;
  }

  /** @param {string | null} text null when there is no diff */
  setText(text) {
    if (text === this.#diff?.text) return;
    this.#diff = text === null ? null : indexed(text);
    this.#page = Math.min(this.#page, this.#lastPage());
    this.#draw();
  }

  /** @param {Item[]} findings */
  setFindings(findings) {
    if (JSON.stringify(findings) === JSON.stringify(this.#findings)) return;
    this.#findings = findings;
    this.#draw();
  }

  /** @param {number} line of the diff, counted from 1 */
  reveal(line) {
    this.#page = Math.min(Math.floor((line - 1) / PAGE_LINES), this.#lastPage());
    this.#draw();
    const row = this.root.querySelector(`[data-key="${String(line)}"]`) ?? this.root;
    row.setAttribute("tabindex", "-1");
    /** @type {HTMLElement} */ (row).focus({ preventScroll: true });
    row.scrollIntoView({ block: "center" });
  }

  #lastPage() {
    return Math.max(0, Math.ceil((this.#diff?.lines.length ?? 0) / PAGE_LINES) - 1);
  }

  #draw() {
    const diff = this.#diff;
    if (!diff?.lines.length) {
      draw(this.root, card("Changes", null, empty(diff ? "No file has changed." : "There is no diff to show.")));
      return;
    }
    const totals = [
      plural(diff.files.length, "file"),
      h("span", { class: "good" }, `+${whole(diff.added)}`),
      h("span", { class: "bad" }, `−${whole(diff.removed)}`),
      button("Download", () => download("goal.diff", diff.text), "quiet"),
    ];
    const picker =
      diff.files.length > 1 && h("div", { class: "diff-tools", "data-key": "files" }, this.#picker(diff.files));
    draw(this.root, card("Changes", totals, picker, h("div", { class: "diff" }, this.#rows(diff)), this.#pager()));
  }

  /** @param {{path: string, line: number}[]} files thousands at times, so they are listed only once they are wanted */
  #picker(files) {
    const onfocus = () => {
      this.#listsFiles = true;
      this.#draw();
    };
    const onchange = (/** @type {Event} */ { target }) => {
      this.reveal(Number(/** @type {HTMLSelectElement} */ (target).value));
    };
    const options = (this.#listsFiles ? files : []).map(({ path, line }) => h("option", { value: line + 1 }, path));
    return h(
      "select",
      { "aria-label": "Go to a file", onfocus, onchange },
      h("option", { value: 1 }, "Go to a file…"),
      options,
    );
  }

  #pager() {
    const step = (/** @type {string} */ label, /** @type {number} */ page) => {
      const made = button(label, () => this.reveal(page * PAGE_LINES + 1));
      made.disabled = page < 0 || page > this.#lastPage();
      return made;
    };
    const place = h("span", {}, `Page ${whole(this.#page + 1)} of ${whole(this.#lastPage() + 1)}`);
    const steps = [step("Previous", this.#page - 1), place, step("Next", this.#page + 1)];
    return this.#lastPage() > 0 && h("nav", { class: "diff-tools pager", "aria-label": "Pages of the diff" }, steps);
  }

  /** @param {ReturnType<typeof indexed>} diff */
  #rows({ lines, files }) {
    const first = this.#page * PAGE_LINES;
    const file = files.findLast(({ line }) => line <= first);
    const number = numberer();
    for (let line = file?.line ?? 0; line < first; line++) number(lines[line] ?? "");
    const marked = Map.groupBy(this.#findings, (finding) => finding.diff_line);
    const rows = lines.slice(first, first + PAGE_LINES).flatMap((text, offset) => {
      const line = first + offset + 1;
      const notes = (marked.get(line) ?? []).map((finding) =>
        h("div", { class: "note", "data-key": finding.id }, this.#note(finding)),
      );
      return [rowOf(number(text), line, notes.length > 0), ...notes];
    });
    return [file && file.line < first && h("div", { class: "file" }, `${file.path} (continued)`), ...rows];
  }
}

/**
 * @param {Row} row
 * @param {number} line
 * @param {boolean} marked
 */
function rowOf({ kind, text, before, after }, line, marked) {
  const props = { class: marked ? `${kind} marked` : kind, "data-key": line };
  if (kind === "file" || kind === "hunk") return h("div", props, shorten(text, MAX_LINE_LENGTH));
  if (kind === "silent") return h("div", props);
  // The numbers are drawn by the style sheet, so that copying lines leaves them behind.
  return h(
    "div",
    { ...props, "data-before": before, "data-after": after },
    h("code", {}, shorten(text, MAX_LINE_LENGTH)),
  );
}
