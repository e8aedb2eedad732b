// The rows of a run's steps, each with its times and its bar. Their texts are fetched as they come into sight.

import { button, element, having } from "./dom.js";
import { duration } from "./format.js";
import { Rows } from "./rows.js";
import { highlighted } from "./search.js";

const ROWS_AHEAD = 60; // fetched on either side of those in sight
const MOST_INDENTS = 8;

export class Timeline {
  listed = []; // the rows, in the order shown
  isFlat = false;
  sought = "";
  labels = new Map(); // by row
  fresh = new Set(); // the rows whose labels are known to be current

  // `screen` has the `source`, `tree`, `summary` and `selected` row, and is told to `select` and `setFolded`.
  constructor(screen) {
    this.screen = screen;
    this.rows = new Rows("tree", "Sections and calls", this);
    this.rows.onClick((index, target) => (target.matches(".fold") ? this.toggle(this.listed[index]) : this.select(index)));
    this.rows.root.addEventListener("keydown", (event) => this.onKey(event));
    this.count = having(element("span#count.label"), { role: "status" });
    this.ticks = element("span.track.ticks");
    const headings = [element("span.figure.queue", "Queued"), element("span.figure", "Took"), element("span.figure.cost", "Cost")];
    const found = "Found in the run's result, error, arguments, log or store";
    this.runMatch = having(button("#run-match.link", found, () => screen.select(null)), { hidden: true });
    const heading = element("div.row.heading", this.count, headings, this.ticks);
    this.root = element("section#timeline", heading, this.runMatch, this.rows.root);
  }

  list(listed, isFlat, sought) {
    Object.assign(this, { listed, isFlat, sought });
    this.ticks.replaceChildren(element("span", "0"), element("span", duration(this.screen.summary.seconds)));
    this.rows.current = listed.indexOf(this.screen.selected);
    this.rows.setCount(listed.length);
  }

  // Calls `relist`. The top row in sight then stays there, or with `isFollowing` a list that was at its end stays at it.
  keepingPlace(relist, isFollowing) {
    const { root, firstInSight, rowHeight } = this.rows;
    const [top, topRow] = [root.scrollTop, this.listed[firstInSight]];
    const wasAtEnd = top + root.clientHeight >= root.scrollHeight - 2;
    relist();
    const index = this.listed.indexOf(topRow);
    if (isFollowing && wasAtEnd) this.rows.reveal(this.listed.length - 1);
    else if (top && index >= 0 && index !== firstInSight) root.scrollTop = top + (index - firstInSight) * rowHeight;
  }

  select(index) {
    this.screen.select(this.listed[index]);
  }

  toggle(row) {
    this.screen.setFolded(row, !this.screen.tree.folded.has(row));
  }

  onKey(event) {
    const { selected, tree } = this.screen;
    const step = tree.steps[selected];
    if (event.key === "Escape") this.screen.select(null);
    if (event.key === "Enter") this.screen.detail.focusText();
    if (!step || event.altKey || this.isFlat) return;
    if (event.key === "ArrowRight") this.screen.setFolded(selected, false);
    if (event.key !== "ArrowLeft") return;
    if (step.children?.length && !tree.folded.has(selected)) this.screen.setFolded(selected, true);
    else if (step.parent >= 0) this.screen.goTo(step.parent);
  }

  async load(first, end) {
    const isStale = (row) => !this.fresh.has(row);
    if (this.isLoading || !this.listed.slice(first, end).some(isStale)) return;
    const wanted = this.listed.slice(Math.max(0, first - ROWS_AHEAD), end + ROWS_AHEAD).filter(isStale);
    for (const row of wanted) this.fresh.add(row);
    this.isLoading = true;
    try {
      const labels = await this.screen.source.labels(wanted);
      labels.forEach((label, index) => this.labels.set(wanted[index], label));
    } catch (error) {
      this.fresh.clear();
      throw error;
    } finally {
      this.isLoading = false;
    }
    this.rows.draw();
  }

  draw(index) {
    const row = this.listed[index];
    const [step, label] = [this.screen.tree.steps[row], this.labels.get(row)];
    if (!label) return having(element("div.row.loading"), { role: "treeitem" });
    const made = element(
      `div.row.${label.kind}${label.failed ? ".failed" : ""}`,
      this.labelCell(row, step, label),
      element("span.figure.queue", label.queued >= 0.0005 && duration(label.queued)),
      element("span.figure.took", label.seconds !== null && duration(label.seconds)),
      element("span.figure.cost", label.cost),
      this.track(label.spans),
    );
    if (step.children?.length) made.ariaExpanded = String(!this.screen.tree.folded.has(row));
    return having(made, { role: "treeitem", ariaLevel: this.isFlat ? 1 : step.depth + 1 });
  }

  labelCell(row, step, label) {
    const arrow = this.screen.tree.folded.has(row) ? "▸" : "▾";
    const cell = element(
      "span.label",
      having(step.children?.length ? element("span.fold", arrow) : element("span.no-fold"), { ariaHidden: "true" }),
      this.titleOf(label),
      label.marks.map((mark) => element("span.tag", mark)),
      element("bdi.note", highlighted(this.isFlat && label.kind === "chat" ? label.place : label.note, this.sought)),
    );
    cell.style.paddingLeft = `${this.isFlat ? 0 : Math.min(step.depth, MOST_INDENTS) * 14}px`;
    return cell;
  }

  // Where room is short, an arm's name is cut rather than its number.
  titleOf({ title }) {
    const [name, member] = title.split(/(?=, member \d+$)/);
    const part = (tag, text) => text && element(tag, highlighted(text, this.sought));
    return element("span.title", part("bdi.name", name), part("span.member", member));
  }

  track(spans) {
    const { seconds, resumes } = this.screen.summary;
    const percent = (time) => `${(100 * time) / Math.max(seconds, 0.001)}%`;
    const bars = [...spans, ...resumes.map((at) => [at, at, "resume"])].map(([start, end, what]) => {
      const bar = element(`span.bar.is-${what}`);
      Object.assign(bar.style, { left: percent(start), width: percent(end - start) });
      return bar;
    });
    return element("span.track", bars);
  }
}
