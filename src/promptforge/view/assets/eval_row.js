// One row of an eval, in brief and in full, and the marks that stand for the sides.

import { element } from "./dom.js";
import { grouped, moment } from "./format.js";
import { columnList, linkTo, preview } from "./job_parts.js";

const COLOURS = 4; // as in eval.css

export const variantLetter = (index) => (index < 26 ? String.fromCharCode(65 + index) : String(index + 1));
export const colourOf = (variant) => `colour-${variant % COLOURS}`;

export function sideMark(head, side) {
  const { of, when } = head.sides[side];
  return element(`span.variant.${colourOf(of ?? side)}`, variantLetter(of ?? side), when && ` ${when}`);
}

export function sideLabel(head, side) {
  const { name, of, when } = head.sides[side];
  return when ? `${variantLetter(of)} ${when}` : `${variantLetter(side)}: ${name}`;
}

export const rowName = (head, { number, sample }) => grouped(number) + (head.repeat > 1 ? `.${sample + 1}` : "");

function scoreMark({ value, lack }) {
  if (lack) return element(value === null ? "span.note" : "span.bad", lack);
  if (typeof value === "number") return element("strong", String(Number(value.toPrecision(4))));
  return value ? element("span.good", "✓") : element("span.bad", "✗");
}

// The score, and the value that was scored.
export function cellPreview(cell, score) {
  if (!cell) return element("span.note", "no run");
  const scored = cell.scores[score];
  return [scoreMark(scored), preview(cell.error ?? scored.got ?? scored.remark ?? cell.result)];
}

export function rowDetail(head, source, row, sides, base) {
  const sections = sides.map((side) => {
    const [cell, { name, of, started }] = [row.cells[side], head.sides[side]];
    const title = element("h3", sideMark(head, of ?? side), " ", element("bdi", name), started && ` (${moment(started)})`);
    if (!cell) return element("section", title, element("p", "It has no run of this row in the records."));
    return element(
      "section",
      title,
      cell.scores.map((scored, score) => scoreDetail(head.scores[score].name, scored, source.isServed)),
      cell.result && element("div.is-reply", element("pre", cell.result)),
      cell.error && element("div.is-failure", element("pre", cell.error)),
      cell.run && exchangesOf(source, cell.run),
      cell.run && waysToRun(cell.run, side !== base && row.cells[base]?.run, sideMark(head, base).textContent, source.isServed),
    );
  });
  return [element("h2", `Row ${rowName(head, row)}`), columnList(row.columns), element("div.results", sections)];
}

function scoreDetail(name, scored, isServed) {
  const { value, expected, got, remark, judgeRun } = scored;
  return element(
    "p.scored",
    [element("bdi", name), " ", scoreMark(scored), " "],
    got !== undefined && element("bdi", got),
    got !== undefined && !value && [", expected ", element("bdi", expected)],
    remark && element("bdi.reason", remark),
    isServed && judgeRun && linkTo("The judge's run", { run: judgeRun }),
  );
}

function exchangesOf(source, run) {
  const made = element("details", element("summary", "Requests and replies"));
  made.ontoggle = async () => {
    const blocks = await source.exchanges(run);
    const parts = blocks.map(([heading, text, tone]) => element(`div.is-${tone}`, element("h3", heading), element("pre", text)));
    made.replaceChildren(made.firstChild, ...(parts.length ? parts : [element("p", "The run made no call.")]));
    made.ontoggle = null;
  };
  return made;
}

function waysToRun(run, baseRun, baseName, isServed) {
  if (!isServed) return element("p.way", element("code", `promptforge runs show ${run}`));
  return element("p.way", linkTo("Open the run", { run }), baseRun && linkTo(`Compare with ${baseName}`, { run: baseRun, other: run }));
}
