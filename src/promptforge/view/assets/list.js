// The list of runs and jobs.

import { addressOf } from "./address.js";
import { button, element, having, searchBox } from "./dom.js";
import { duration, grouped, moment } from "./format.js";
import { jobBadge, setText, statusChooser } from "./job_parts.js";
import { LiveRows } from "./live_rows.js";

const STATUSES = ["running", "done", "not met", "failed", "waiting", "interrupted", "killed"];

function addressOfEntry({ kind, id, hasFigures }) {
  if (kind === "run" || kind === "group") return addressOf({ [kind]: id });
  return addressOf(hasFigures ? { eval: id } : { job: id });
}

export class ListScreen {
  ticked = []; // the ids of the runs to compare

  constructor(address) {
    this.filter = { text: address.text ?? "", status: address.status ?? "", group: address.group ?? "" };
    this.live = new LiveRows("entries", "Runs. Enter opens one, and Space ticks it for comparing.", this, address);
    const { rows } = this.live;
    rows.onClick((index, target) => (target.closest(".tick") ? this.tick(index) : this.open(index)));
    rows.root.addEventListener("keydown", (event) => this.onKey(event));
    this.count = having(element("p#summary"), { role: "status" });
    const back = this.filter.group && having(element("a.back", "All runs"), { href: "#" });
    const title = element("div.line", back, element("h1", this.filter.group ? `Runs of ${this.filter.group}` : "Runs"));
    const header = element("header", element("div.titles", title, this.count), this.controls());
    const headings = this.cells(element("span.tick"), "Name", "Status", "Started", "Time", "Calls", "Cost");
    this.root = element("div.screen", header, element("main#list", element("div.row.heading", headings), rows.root));
  }

  controls() {
    const compare = () => (location.hash = addressOf({ run: this.ticked[0], other: this.ticked[1] }));
    this.compare = having(button("#compare", "Compare two", compare), { disabled: true });
    return element(
      "div.controls",
      searchBox("Name, id or path", this.filter.text, (text) => this.live.setFilter({ text })),
      statusChooser(STATUSES, this.filter.status, (status) => this.live.setFilter({ status })),
      this.compare,
    );
  }

  start() {
    document.title = "Runs";
    return this.live.follow(this.root);
  }

  show({ total }) {
    const nothing = this.filter.text || this.filter.status ? "No run fits." : "No run has been recorded.";
    setText(this.count, total ? `${grouped(total)} listed, newest first` : nothing);
  }

  cells(tick, name, status, started, time, calls, cost) {
    const figures = [element("span.figure.time", time), element("span.figure.calls", calls), element("span.figure.price", cost)];
    return [tick, element("span.label", name), element("span.state", status), element("span.moment", started), ...figures];
  }

  drawEntry(entry) {
    const isTicked = this.ticked.includes(entry.id);
    const cells = this.cells(
      element("span.tick", entry.kind === "run" && element("span.box", isTicked && "✓")),
      [element("bdi.title", entry.name), having(element("bdi.note", entry.note), { title: entry.note })],
      jobBadge(entry.status),
      moment(entry.started),
      entry.seconds !== null && duration(entry.seconds),
      entry.calls !== null && grouped(entry.calls),
      entry.cost,
    );
    return having(element("div.row", cells), { ariaChecked: String(isTicked) });
  }

  onKey(event) {
    if (event.key === "Enter") this.open(this.live.rows.current);
    if (event.key !== " ") return;
    event.preventDefault();
    this.tick(this.live.rows.current);
  }

  open(index) {
    const entry = this.live.entryAt(index);
    if (!entry) return;
    this.live.select(index);
    location.hash = addressOfEntry(entry);
  }

  tick(index) {
    const entry = this.live.entryAt(index);
    if (entry?.kind !== "run") return;
    const others = this.ticked.filter((id) => id !== entry.id);
    this.ticked = others.length < this.ticked.length ? others : [...others.slice(-1), entry.id];
    this.compare.disabled = this.ticked.length < 2;
    this.live.select(index);
  }
}
