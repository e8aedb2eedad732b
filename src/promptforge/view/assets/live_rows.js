// A long list that the server holds, and that may grow while it is read. Only the part near the rows in sight is here.
// When entries arrive above them, the rows in sight and the selected one stay where they are on the screen.

import { keepInAddress } from "./address.js";
import { element, having } from "./dom.js";
import { Rows } from "./rows.js";
import { askServer, poll } from "./source.js";

const ENTRIES_AT_ONCE = 200; // as in run_list.py
const ENTRIES_ABOVE = 70;
const REFRESH_MILLISECONDS = 2000;

export class LiveRows {
  start = 0; // the index of the first of `entries`
  entries = [];
  requests = 0; // only the answer to the last one counts

  // The server gets the `question` with `owner.filter` and a `Window` (run_list.py). `owner.drawEntry(entry)` makes a row.
  // `owner.show(answer)` hears of each answer, and `owner.showChosen(entry)` of the selected entry.
  constructor(question, label, owner, address) {
    Object.assign(this, { question, owner });
    this.rows = new Rows("listbox", label, this);
    this.rows.current = Number(address.at ?? -1);
    this.chosenId = address.chosen;
  }

  follow(root) {
    this.rows.root.focus();
    return poll(root, async () => {
      if (!document.hidden || !this.hasEntries) await this.refresh();
      return REFRESH_MILLISECONDS;
    });
  }

  entryAt(index) {
    return this.entries[index - this.start];
  }

  get chosen() {
    return this.entryAt(this.rows.current);
  }

  setFilter(change) {
    Object.assign(this.owner.filter, change);
    keepInAddress(change);
    this.select(-1);
    this.rows.root.scrollTop = 0;
    this.refresh();
  }

  async refresh() {
    const { rows } = this;
    const isFirst = !this.hasEntries;
    const top = isFirst ? Math.max(0, rows.current) : rows.firstInSight;
    const anchor = isFirst ? this.chosenId : rows.root.scrollTop > 0 ? this.entryAt(top)?.id : null;
    const request = ++this.requests;
    this.isLoading = true;
    const query = { ...this.owner.filter, start: top - ENTRIES_ABOVE, anchor, anchor_at: top };
    const answer = await askServer(this.question, query).finally(() => {
      if (request === this.requests) this.isLoading = false;
    });
    if (request !== this.requests) return;
    Object.assign(this, { start: answer.start, entries: answer.entries, hasEntries: true });
    this.followChosen(answer.shift);
    rows.count = answer.total;
    rows.body.style.height = `${rows.count * rows.rowHeight}px`; // or there may be no room to scroll
    if (isFirst && rows.current >= 0) rows.reveal(rows.current);
    else if (answer.shift) rows.root.scrollTop += answer.shift * rows.rowHeight;
    rows.draw();
    this.owner.show(answer);
    this.owner.showChosen?.(this.chosen);
  }

  followChosen(shift) {
    if (this.rows.current < 0) return;
    const at = this.entries.findIndex((entry) => entry.id === this.chosenId);
    this.rows.current = at < 0 ? this.rows.current + shift : this.start + at;
    this.chosenId = this.chosen?.id ?? this.chosenId;
    keepInAddress({ at: this.rows.current, chosen: this.chosenId });
  }

  load(first, end) {
    const needed = Math.min(end, first + ENTRIES_AT_ONCE - ENTRIES_ABOVE); // no answer could hold more
    const isHere = first >= end || (first >= this.start && needed <= this.start + ENTRIES_AT_ONCE);
    if (!isHere && this.hasEntries && !this.isLoading) this.refresh();
  }

  draw(index) {
    const entry = this.entryAt(index);
    return having(entry ? this.owner.drawEntry(entry) : element("div.row.loading"), { role: "option" });
  }

  select(index) {
    this.rows.current = index;
    this.chosenId = this.chosen?.id;
    keepInAddress({ at: index < 0 ? null : index, chosen: this.chosenId });
    this.rows.draw();
    this.owner.showChosen?.(this.chosen);
  }
}
