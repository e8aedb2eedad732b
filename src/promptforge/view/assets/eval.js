// An eval: its figures, and its rows with the variants side by side. eval_view.py is the other side.

import { keepInAddress } from "./address.js";
import { button, chooser, element, having, searchBox } from "./dom.js";
import { EvalFigures } from "./eval_figures.js";
import { cellPreview, rowDetail, rowName, sideLabel, sideMark } from "./eval_row.js";
import { grouped } from "./format.js";
import { columnsPreview, jobTitles, setText } from "./job_parts.js";
import { Rows } from "./rows.js";
import { poll } from "./source.js";

// What a side scored in a row. It is undefined or null where the row has no part in that side's mean.
const valueIn = (row, side, score) => row.cells[side]?.scores[score].value;

function changeIn(row, { variant, base, score }) {
  const [value, other] = [valueIn(row, variant, score), valueIn(row, base, score)];
  return value == null || other == null ? 0 : value - other;
}

function isMiss(row, { variant, score }, head) {
  const { isBoolean, variants } = head.scores[score];
  const value = valueIn(row, variant, score);
  return value != null && (isBoolean ? !value : value < variants[variant].mean);
}

function isDisputed(row, { score }, head) {
  return new Set(head.scores[score].variants.map((_, side) => Number(valueIn(row, side, score)))).size > 1;
}

const hasProblem = (row) => row.cells.some((cell) => cell?.scores.some((scored) => scored.lack));

// `sides` says which get a column, if not all the variants do.
const ROW_FILTERS = {
  all: { label: "All rows", keeps: () => true },
  disagree: { label: "Where variants disagree", keeps: isDisputed },
  misses: { label: "Its misses", keeps: isMiss, sides: ({ variant }) => [variant] },
  better: { label: "Where it is better", keeps: (row, choice) => changeIn(row, choice) > 0, sides: ({ base, variant }) => [base, variant] },
  worse: { label: "Where it is worse", keeps: (row, choice) => changeIn(row, choice) < 0, sides: ({ base, variant }) => [base, variant] },
  problems: { label: "Failed, or not scored", keeps: hasProblem },
};

function textsOf({ columns, cells }) {
  const ofCell = ({ result, error, scores }) => [result, error, ...scores.map((scored) => scored.remark)];
  return [...columns.map(([, value]) => value), ...cells.filter(Boolean).flatMap(ofCell)].filter(Boolean);
}

// A number from the address, if it is one of `count`.
const indexIn = (text, count, otherwise) => (/^\d+$/.test(text ?? "") && Number(text) < count ? Number(text) : otherwise);

export class EvalScreen {
  all = []; // the rows that have arrived
  shown = []; // those that pass the filter
  next = 0; // where the rest start, or null

  constructor(source, address) {
    Object.assign(this, { source, address, root: element("div.screen.eval") });
    this.wantedRow = address.row;
  }

  start() {
    return poll(this.root, async () => {
      this.head ??= await this.source.head();
      const { rows, next } = await this.source.rows(this.next);
      for (const row of rows) this.all.push(row);
      this.next = next;
      if (!this.rows) this.build();
      this.addShown(rows);
      return next === null ? null : 0;
    });
  }

  // After an edit, the page opens with the edited variant against its earlier self.
  firstChoice() {
    const { head, address } = this;
    const count = head.usage.length;
    const edited = head.sides[count];
    const choice = {
      score: indexIn(address.score, head.scores.length, 0),
      variant: indexIn(address.variant, count, edited?.of ?? Math.min(1, count - 1)),
      base: indexIn(address.base, head.sides.length, edited ? count : 0),
      text: address.text ?? "",
    };
    choice.confusion = indexIn(address.confusion, head.scores[choice.score].variants[choice.variant].confusions.length, null);
    const usual = this.all.some((row) => isDisputed(row, choice, head)) ? "disagree" : "all";
    return { ...choice, show: Object.hasOwn(ROW_FILTERS, address.show) ? address.show : usual };
  }

  build() {
    const { head, source } = this;
    document.title = head.summary.name;
    this.choice = this.firstChoice();
    this.figures = new EvalFigures(head, source.isServed, this.address.plot);
    this.rows = new Rows("listbox", "Rows", this);
    this.rows.onClick((index) => this.select(index));
    this.total = having(element("p#total"), { role: "status" });
    this.detail = having(element("div#detail"), { tabIndex: 0 });
    this.headings = element("div.row.heading");
    this.confusions = element("div#confusions");
    const header = element("header", element("div.titles", jobTitles(head.summary, source.isServed)));
    const table = element("div#timeline", this.headings, this.rows.root, this.total);
    this.root.append(header, this.figures.root, this.controls(), this.confusions, element("main.split", table, this.detail));
    this.showChoice();
    this.rows.root.focus({ preventScroll: true });
  }

  controls() {
    const { head, choice } = this;
    const sides = head.sides.map((_, side) => [side, sideLabel(head, side)]);
    const scores = head.scores.map(({ name }, index) => [index, name]);
    const numbered = (id, label, options) =>
      element("label", label, chooser(id, label, options, choice[id], (value) => this.choose({ [id]: Number(value) })));
    const filters = Object.entries(ROW_FILTERS).map(([value, { label }]) => [value, label]);
    this.filters = chooser("show", "Which rows", filters, choice.show, (show) => this.choose({ show }));
    return element(
      "div.controls.choices",
      sides.length > 1 && numbered("variant", "Variant", sides.slice(0, head.usage.length)),
      sides.length > 1 && numbered("base", "against", sides),
      scores.length > 1 && numbered("score", "in", scores),
      this.filters,
      searchBox("Search the rows", choice.text, (text) => this.choose({ text, confusion: this.choice.confusion })),
    );
  }

  choose(change) {
    Object.assign(this.choice, { confusion: null }, change);
    Object.assign(this, { shown: [], wantedRow: null });
    this.rows.current = -1;
    this.rows.root.scrollTop = 0;
    this.showChoice();
    this.addShown(this.all);
  }

  get confusionsOfVariant() {
    return this.head.scores[this.choice.score].variants[this.choice.variant].confusions;
  }

  showChoice() {
    const { head, choice } = this;
    keepInAddress(choice);
    this.filters.value = choice.show;
    this.figures.draw(choice);
    const variants = [...head.usage.keys()];
    this.sides = [...new Set(ROW_FILTERS[choice.show].sides?.(choice) ?? [...variants, choice.base])];
    const marks = this.sides.map((side) => element("span.cell", sideMark(head, side)));
    this.headings.replaceChildren(element("span.number", "Row"), element("span.cell.data", "Data"), ...marks);
    this.showConfusions();
  }

  showConfusions() {
    const hadFocus = [...this.confusions.children].indexOf(document.activeElement);
    const buttons = this.confusionsOfVariant.map(({ expected, got, rows }, confusion) => {
      const isChosen = confusion === this.choice.confusion;
      const text = [element("bdi", expected), " → ", element("bdi", got), element("strong", grouped(rows))];
      const choose = () => this.choose({ show: "misses", confusion: isChosen ? null : confusion });
      return having(button("", text, choose), { ariaPressed: String(isChosen) });
    });
    const title = element("span", sideMark(this.head, this.choice.variant), " expected → got");
    this.confusions.replaceChildren(...(buttons.length ? [title, ...buttons] : []));
    this.confusions.children[hadFocus]?.focus();
  }

  passes(row) {
    const { show, variant, score, confusion, text } = this.choice;
    if (!ROW_FILTERS[show].keeps(row, this.choice, this.head)) return false;
    const [pair, scored] = [this.confusionsOfVariant[confusion], row.cells[variant]?.scores[score]];
    if (pair && (scored?.expected !== pair.expected || scored.got !== pair.got)) return false;
    return !text || textsOf(row).some((own) => own.toLowerCase().includes(text.toLowerCase()));
  }

  // The row that the address names may be among the last to arrive. Until then, no other is selected.
  addShown(rows) {
    for (const row of rows) if (this.passes(row)) this.shown.push(row);
    const soFar = this.next === null ? "" : " so far";
    setText(this.total, `${grouped(this.shown.length)} of ${grouped(this.all.length)} shown${soFar}`);
    this.rows.setCount(this.shown.length);
    if (this.rows.current >= 0) return;
    const wanted = this.wantedRow ? this.shown.findIndex((row) => rowName(this.head, row) === this.wantedRow) : 0;
    if (wanted < 0 && soFar) return;
    if (!this.shown.length) return this.detail.replaceChildren(element("p", `No row fits${soFar}.`));
    this.rows.reveal(Math.max(0, wanted));
    this.select(Math.max(0, wanted));
  }

  load() {} // the rows arrive without being asked for

  draw(index) {
    const row = this.shown[index];
    const cells = this.sides.map((side) => element("span.cell", cellPreview(row.cells[side], this.choice.score)));
    const data = element("span.cell.data", columnsPreview(row.columns));
    return having(element("div.row", element("span.number", rowName(this.head, row)), data, cells), { role: "option" });
  }

  select(index) {
    const row = this.shown[index];
    this.rows.current = index;
    this.rows.draw();
    keepInAddress({ row: rowName(this.head, row) });
    this.detail.replaceChildren(...rowDetail(this.head, this.source, row, this.sides, this.choice.base));
    this.detail.scrollTop = 0;
  }
}
