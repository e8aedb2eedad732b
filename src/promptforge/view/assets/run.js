// The screen of one run. It follows a run that is going on, and reads a large one in the same way, part by part.

import { keepInAddress } from "./address.js";
import { Detail } from "./detail.js";
import { button, chooser, element, having, patchChildren, searchBox, statusBadge } from "./dom.js";
import { counted, duration, moment } from "./format.js";
import { WHOLE_RUN, rowsKeptBy } from "./search.js";
import { poll } from "./source.js";
import { Timeline } from "./timeline.js";
import { CALL, Tree } from "./tree.js";

const POLL_MILLISECONDS = { running: 500, done: 5000, stopped: 2000 }; // a stopped run may be resumed
const ORDERS = [["", "In order"], ["time", "Slowest first"], ["cost", "Dearest first"], ["trouble", "What went wrong"]];
const SCOPES = [["", "All text"], ["replies", "Replies only"]];

export class RunScreen {
  tree = new Tree();
  summary = null;
  drawn = null; // the last summary for which all was drawn
  matches = null; // the rows that the search found

  constructor(source, address) {
    this.source = source;
    this.selected = /^\d+$/.test(address.row ?? "") ? Number(address.row) : null;
    this.order = ORDERS.some(([order]) => order === address.order) ? address.order : "";
    Object.assign(this, { sought: address.text ?? "", scope: address.scope === "replies" ? "replies" : "" });
    this.timeline = new Timeline(this);
    this.detail = new Detail(this);
    this.heading = element("h1");
    this.facts = element("p#summary");
    const back = source.isServed && having(element("a.back", "All runs"), { href: "#" });
    const header = element("header", element("div.titles", element("div.line", back, this.heading), this.facts), this.controls());
    this.root = element("div.screen", header, element("main.split", this.timeline.root, this.detail.root));
  }

  controls() {
    const search = searchBox("Search", this.sought, (sought) => this.setSearch({ sought }));
    search.addEventListener("keydown", (event) => {
      if (event.key === "ArrowDown" || event.key === "Enter") this.timeline.rows.root.focus();
    });
    const setOrder = (order) => {
      this.order = order;
      keepInAddress({ order });
      this.list();
      this.timeline.rows.root.scrollTop = 0;
    };
    return element(
      "div.controls",
      search,
      chooser("scope", "Where to search", SCOPES, this.scope, (scope) => this.setSearch({ scope })),
      chooser("order", "What to list", ORDERS, this.order, setOrder),
    );
  }

  start() {
    this.timeline.rows.root.focus();
    return poll(this.root, async () => {
      await this.update();
      if (!this.source.isServed) return null;
      const { isRead, status } = this.summary;
      return isRead ? (POLL_MILLISECONDS[status] ?? POLL_MILLISECONDS.stopped) : 0;
    });
  }

  // Asks for the steps that are new, and for those that had not ended at the last time of asking.
  async update() {
    const known = this.tree.steps.length;
    const { summary, rows } = await this.source.outline(known, this.summary ? this.summary.readTo - 1 : 0);
    const before = this.drawn;
    if (JSON.stringify(summary) === JSON.stringify(before)) return this.drawWhatIsMissing();
    this.summary = summary;
    this.tree.update(rows);
    this.timeline.fresh.clear();
    this.drawHeader();
    const hasGrown = !before?.isRead || summary.readTo !== before.readTo || summary.status !== before.status;
    if (this.sought && (!before || (summary.isRead && hasGrown))) await this.search();
    const isFollowing = before?.isRead && before.status === "running" && this.selected === null && !this.order;
    this.timeline.keepingPlace(() => this.list(), isFollowing);
    if (this.selected >= this.tree.steps.length && summary.isRead && summary.status !== "running") this.selected = null;
    if (this.selected !== null && this.selected >= known) this.revealSelected();
    if (this.selected === null || this.selected < this.tree.steps.length) await this.showDetail();
    this.drawn = summary;
  }

  // Asks again for whatever a failed request has left out.
  async drawWhatIsMissing() {
    this.timeline.rows.draw({ onlyNew: true });
    if (this.detail.row !== this.selected && this.selected < this.tree.steps.length) await this.showDetail();
  }

  drawHeader() {
    const { id, name, status, started, seconds, facts, isRead } = this.summary;
    if (this.source.isServed) document.title = `${name} · ${status}`;
    const title = having(button("#name", element("bdi", name), () => this.select(null)), { title: "Show the run's result" });
    patchChildren(this.heading, [title, statusBadge(status)]);
    const all = [id, moment(started), duration(seconds), ...facts, ...(isRead ? [] : ["reading the rest…"])];
    patchChildren(this.facts, all.flatMap((fact) => [new Text(" · "), element("span", fact)]).slice(1));
  }

  list() {
    if (!this.summary) return;
    const { tree, order } = this;
    let kept = this.matches && rowsKeptBy(this.matches, tree);
    if (order === "trouble") kept = tree.withAncestors(tree.troubled().filter((row) => !kept || kept.has(row)));
    const isFlat = order === "time" || order === "cost";
    const listed = isFlat ? tree.callsBy(order, kept) : tree.inOrder(kept);
    const calls = counted((kept ? listed : [...tree.steps.keys()]).filter((row) => tree.steps[row].kind === CALL).length, "call");
    const found = this.matches?.length === 0 ? "No match" : calls;
    this.timeline.count.textContent = this.summary.isRead ? found : `${found} so far`;
    this.timeline.runMatch.hidden = !this.matches?.includes(WHOLE_RUN);
    this.timeline.list(listed, isFlat, this.sought);
  }

  async search() {
    const request = (this.searching = this.sought ? this.source.search(this.sought, this.scope === "replies") : null);
    const matches = await request;
    if (request === this.searching) this.matches = matches;
    return request === this.searching;
  }

  // Clearing a search goes to the row that was selected during it, or else back to where it began.
  async setSearch(change) {
    const scroller = this.timeline.rows.root;
    if (!this.sought) this.place = { top: scroller.scrollTop, selected: this.selected };
    Object.assign(this, change);
    keepInAddress({ text: this.sought, scope: this.scope });
    if (this.sought) this.timeline.count.textContent = "Searching…";
    if (!(await this.search())) return;
    this.list();
    scroller.scrollTop = this.sought ? 0 : (this.place?.top ?? 0);
    if (!this.sought && this.selected !== this.place?.selected) this.revealSelected();
    await this.showDetail();
  }

  select(row) {
    this.selected = row;
    keepInAddress({ row });
    this.timeline.rows.current = this.timeline.listed.indexOf(row);
    this.timeline.rows.draw();
    this.showDetail();
  }

  goTo(row) {
    this.select(row);
    this.revealSelected();
    this.timeline.rows.root.focus();
  }

  revealSelected() {
    if (!this.tree.steps[this.selected]) return;
    this.tree.unfoldTo(this.selected);
    this.list();
    if (this.timeline.rows.current >= 0) this.timeline.rows.reveal(this.timeline.rows.current);
  }

  setFolded(row, isFolded) {
    if (isFolded) this.tree.folded.add(row);
    else this.tree.folded.delete(row);
    this.list();
  }

  showDetail() {
    return this.detail.show(this.selected, this.sought);
  }
}
