// The top of an eval's page: each score with its interval, and a plot of one score against the cost.

import { chooser, element, having } from "./dom.js";
import { counted, duration, grouped } from "./format.js";

const PLOT = { width: 420, height: 230, left: 48, right: 24, top: 14, bottom: 42 };
const COLOURS = 4; // as in eval.css

const variantLetter = (index) => (index < 26 ? String.fromCharCode(65 + index) : String(index + 1));
export const variantName = (variant) => variant.name ?? (variant.model ? `${variant.file} on ${variant.model}` : variant.file);
export const variantMark = (index) => element(`span.variant.colour-${index % COLOURS}`, variantLetter(index));

const fixed = (number) => number.toFixed(3);
const significant = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function tokensPerRun(report, { usage, rows }) {
  if (usage.input_tokens === null || usage.output_tokens === null) return null;
  return (usage.input_tokens + usage.output_tokens) / (rows * report.repeat);
}

// The range that holds every variant's interval, and the required mean.
function scoreRange(report, name) {
  const scores = report.variants.map((variant) => variant.scores[name]);
  if (scores[0].is_boolean) return [0, 1];
  const ends = scores.flatMap((score) => [score.low ?? score.mean, score.high ?? score.mean]);
  if (Object.hasOwn(report.require, name)) ends.push(report.require[name]);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const margin = (high - low) / 10 || 1;
  return [low - margin, high + margin];
}

function intervalBar(report, name, index) {
  const score = report.variants[index].scores[name];
  const [low, high] = scoreRange(report, name);
  const marked = (kind, from, to = from) => {
    const mark = element(`span.${kind}`);
    mark.style.left = `${(100 * (from - low)) / (high - low)}%`;
    mark.style.right = `${(100 * (high - to)) / (high - low)}%`;
    return mark;
  };
  const least = Object.hasOwn(report.require, name) && report.require[name] <= high && report.require[name] >= low;
  const marks = [score.low !== null && marked("reach", score.low, score.high), marked("mean", score.mean)];
  return element(`div.interval.colour-${index % COLOURS}`, least && marked("least", report.require[name]), marks);
}

function differenceText(difference) {
  if (!difference) return "";
  const verdict = difference.within_noise ? "within noise" : difference.mean > 0 ? "higher" : "lower";
  const p = difference.p < 0.001 ? "p < 0.001" : `p = ${fixed(difference.p)}`;
  const text = `${difference.mean < 0 ? "" : "+"}${fixed(difference.mean)}, ${verdict} (${p})`;
  return element(difference.within_noise ? "span" : "strong", text);
}

function tableOf(id, headings, rows) {
  const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element(`table#${id}`, element("thead", line("th", headings)), element("tbody", rows.map((cells) => line("td", cells))));
}

function scoreTable(report, names) {
  const cellsOf = (name, { mean, low, high, errors, difference }, index) => [
    index === 0 && element("bdi", name),
    variantMark(index),
    fixed(mean) + (errors ? ` (${counted(errors, "error")})` : ""),
    intervalBar(report, name, index),
    low === null ? "unknown" : `${fixed(low)} to ${fixed(high)}`,
    differenceText(difference),
  ];
  const rows = names.flatMap((name) => report.variants.map((variant, index) => cellsOf(name, variant.scores[name], index)));
  return tableOf("scores", ["Score", "Variant", "Mean", "", "95% interval", report.variants.length > 1 && "Against A"], rows);
}

function usageTable(report) {
  const known = (value, format) => (value === null ? "unknown" : format(value));
  const rows = report.variants.map((variant, index) => [
    [variantMark(index), " ", element("bdi", variantName(variant))],
    grouped(variant.failed),
    known(tokensPerRun(report, variant), significant),
    known(variant.cost_per_run, (cost) => `$${significant(cost)}`),
    known(variant.latency, (latency) => duration(latency.median)),
  ]);
  return tableOf("usage", ["Variant", "Failed", "Tokens a run", "Cost a run", "Median call"], rows);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A local model costs nothing, and some servers count no tokens. So this is the first measure that all variants have.
function costAxis(report) {
  const measures = [
    ["Dollars a run", (variant) => variant.cost_per_run],
    ["Tokens a run", (variant) => tokensPerRun(report, variant)],
    ["Model calls a run", (variant) => variant.usage.calls / (variant.rows * report.repeat)],
  ].map(([title, of]) => ({ title, values: report.variants.map(of) }));
  return measures.find(({ values }) => !values.includes(null) && values.some(Boolean)) ?? measures.at(-1);
}

// The least round number that is no smaller than `step`.
function roundStep(step) {
  const unit = 10 ** Math.floor(Math.log10(step));
  return unit * [1, 2, 2.5, 4, 5, 10].find((factor) => unit * factor >= step);
}

function costPlot(report, name) {
  const { title, values } = costAxis(report);
  const [low, high] = scoreRange(report, name);
  const most = 4 * roundStep((Math.max(...values) * 1.1) / 4 || 0.25);
  const [right, floor] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const x = (value) => PLOT.left + (value / most) * (right - PLOT.left);
  const y = (value) => floor - ((value - low) / (high - low)) * (floor - PLOT.top);
  const grid = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => {
    const level = low + share * (high - low);
    return [
      shape("line", { class: "grid", x1: PLOT.left, x2: right, y1: y(level), y2: y(level) }),
      shape("text", { x: PLOT.left - 6, y: y(level) + 4, "text-anchor": "end" }, significant(level)),
      shape("text", { x: x(share * most), y: floor + 16, "text-anchor": "middle" }, significant(share * most)),
    ];
  });
  const points = report.variants.map((variant, index) => {
    const { mean, low: from, high: to } = variant.scores[name];
    const across = x(values[index]);
    return shape(
      "g",
      { class: `point colour-${index % COLOURS}` },
      shape("title", {}, `${variantName(variant)}: ${fixed(mean)}`),
      shape("line", { x1: across, x2: across, y1: y(from ?? mean), y2: y(to ?? mean) }),
      shape("circle", { cx: across, cy: y(mean), r: 4 }),
      shape("text", { x: across + 8, y: y(mean) + 4 }, variantLetter(index)),
    );
  });
  const axis = shape("text", { x: (PLOT.left + right) / 2, y: PLOT.height - 6, "text-anchor": "middle" }, title);
  const label = `${name} against ${title.toLowerCase()}`;
  return shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": label }, ...grid, axis, ...points);
}

export function evalFigures(report) {
  const names = Object.keys(report.variants[0].scores);
  const plot = element("div#plot", costPlot(report, names[0]));
  const replot = (name) => plot.replaceChildren(costPlot(report, name));
  const plotted = chooser("plotted", "The score to plot", names.map((name) => [name, name]), names[0], replot);
  const faults = [...report.errors, ...report.unmet].map((text) => element("p.shortfall", text));
  const tables = element("div.tables", faults, usageTable(report), scoreTable(report, names));
  return having(element("section#figures", tables, element("div.plot", element("div.controls", plotted), plot)), { tabIndex: 0 });
}
