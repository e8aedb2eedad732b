// A list of any length, of which only the rows in sight exist as elements.

import { element, having, patched } from "./dom.js";

export class Rows {
  count = 0;
  current = -1; // the index of the selected row

  // `owner.draw(index)` makes a row, `owner.select(index)` hears of the keys that move, and `owner.load(first, end)`
  // is told which rows are in sight.
  constructor(role, label, owner) {
    this.owner = owner;
    this.body = element("div#rows");
    this.root = having(element("div#scroller", this.body), { tabIndex: 0, role, ariaLabel: label });
    this.root.onscroll = () => this.draw({ onlyNew: true });
    this.root.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.draw()).observe(this.root);
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.root).getPropertyValue("--row-height")) || 1;
  }

  get firstInSight() {
    return Math.floor(this.root.scrollTop / this.rowHeight);
  }

  setCount(count) {
    this.count = count;
    this.draw();
  }

  draw({ onlyNew = false } = {}) {
    if (!this.root.isConnected) return;
    const height = this.rowHeight;
    this.body.style.height = `${this.count * height}px`;
    const first = this.firstInSight;
    const end = Math.min(this.count, first + Math.ceil(this.root.clientHeight / height) + 1);
    // A row keeps its element, so that a redraw between a press and its release does not swallow the click.
    const kept = new Map([...this.body.children].map((row) => [row.id, row]));
    let previous = null;
    for (let index = first; index < end; index++) {
      const old = kept.get(`row-${index}`);
      const row = onlyNew && old ? old : this.place(this.make(index, height), old, previous);
      kept.delete(row.id);
      previous = row;
    }
    for (const row of kept.values()) row.remove();
    if (this.current >= first && this.current < end) this.root.setAttribute("aria-activedescendant", `row-${this.current}`);
    else this.root.removeAttribute("aria-activedescendant");
    this.owner.load(first, end);
  }

  make(index, height) {
    const made = having(this.owner.draw(index), { id: `row-${index}`, ariaSelected: String(index === this.current) });
    made.dataset.index = index;
    made.style.top = `${index * height}px`;
    return made;
  }

  place(made, old, previous) {
    if (old) return patched(old, made);
    if (previous) previous.after(made);
    else this.body.prepend(made);
    return made;
  }

  // Calls `handle(index, target)` for a click on a row.
  onClick(handle) {
    this.body.onclick = ({ target }) => {
      const row = target.closest(".row");
      if (row) handle(Number(row.dataset.index), target);
    };
  }

  reveal(index) {
    const top = index * this.rowHeight;
    const { scrollTop, clientHeight } = this.root;
    const isFar = top < scrollTop - clientHeight || top > scrollTop + 2 * clientHeight;
    const nearest = Math.min(top, Math.max(scrollTop, top + this.rowHeight - clientHeight));
    this.root.scrollTop = isFar ? top - clientHeight / 3 : nearest;
  }

  onKey(event) {
    const page = Math.max(1, Math.floor(this.root.clientHeight / this.rowHeight) - 1);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (!(event.key in moves) || event.altKey || !this.count) return;
    event.preventDefault();
    const from = this.current < 0 ? this.firstInSight - 1 : this.current;
    const index = Math.max(0, Math.min(this.count - 1, from + moves[event.key]));
    this.reveal(index);
    this.owner.select(index);
  }
}
