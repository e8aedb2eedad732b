// A job's rows: a batch's, or those of an eval that has no figures. job_view.py is the other side.

import { addressOf } from "./address.js";
import { element, having, patchChildren, searchBox } from "./dom.js";
import { grouped } from "./format.js";
import { columnList, columnsPreview, jobBadge, jobTitles, linkTo, preview, setText, statusChooser } from "./job_parts.js";
import { LiveRows } from "./live_rows.js";

const ROW_STATUSES = ["done", "failed", "not met", "not judged", "waiting", "stopped", "running", "interrupted", "killed"];

export class JobScreen {
  constructor(address) {
    this.filter = { job: address.job, text: address.text ?? "", status: address.status ?? "" };
    this.live = new LiveRows("job", "Rows. Enter opens a row's run.", this, address);
    const { rows } = this.live;
    rows.onClick((index) => this.live.select(index));
    rows.root.addEventListener("keydown", (event) => event.key === "Enter" && this.openRun());
    this.titles = element("div.titles");
    this.total = having(element("p#total"), { role: "status" });
    this.detail = having(element("div#detail"), { tabIndex: 0 });
    const controls = element(
      "div.controls",
      searchBox("Columns, result, error or #row", this.filter.text, (text) => this.live.setFilter({ text })),
      statusChooser(ROW_STATUSES, this.filter.status, (status) => this.live.setFilter({ status })),
    );
    const headings = element("div.row.heading", this.cells("Row", "Status", "Data", "Result or error", "Cost"));
    const table = element("div#timeline", headings, rows.root, this.total);
    this.root = element("div.screen.job", element("header", this.titles, controls), element("main.split", table, this.detail));
  }

  start() {
    return this.live.follow(this.root);
  }

  show({ summary, total, totalText }) {
    document.title = summary.name;
    patchChildren(this.titles, jobTitles(summary, true, summary.hasFigures && linkTo("Its figures", { eval: summary.id })));
    setText(this.total, total || !(this.filter.text || this.filter.status) ? totalText : "No row fits.");
    if (total && this.live.rows.current < 0) this.live.select(0);
  }

  cells(number, status, data, outcome, cost) {
    const texts = [element("span.cell.data", data), element("span.cell.outcome", outcome)];
    return [element("span.number", number), element("span.state", status), ...texts, element("span.figure.price", cost)];
  }

  drawEntry({ number, status, columns, result, error, cost }) {
    const outcome = error ? element("span.bad", preview(error)) : preview(result);
    return element("div.row", this.cells(number && grouped(number), jobBadge(status), columnsPreview(columns), outcome, cost));
  }

  showChosen(entry) {
    if (!entry) return this.live.rows.current < 0 && this.detail.replaceChildren();
    const { number, run, columns, result, error } = entry;
    const parts = [
      element("h2", number ? `Row ${grouped(number)}` : "A row that has not ended"),
      columnList(columns),
      result && element("div.is-reply", element("h3", "result"), element("pre", result)),
      error && element("div.is-failure", element("h3", "error"), element("pre", error)),
      element("p.way", run ? linkTo("Open the run", { run }) : error && "The row failed before its run began."),
    ];
    patchChildren(this.detail, parts.filter(Boolean));
  }

  openRun() {
    const run = this.live.chosen?.run;
    if (run) location.hash = addressOf({ run });
  }
}
