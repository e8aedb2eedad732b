// An eval's two plots of one score: against the cost, and over the evals of the same file.

import { colourOf, variantLetter } from "./eval_row.js";
import { moment } from "./format.js";

const PLOT = { width: 400, height: 200, left: 48, right: 376, top: 12, floor: 160 };
const POINT_RADIUS = 8;
const GRID_SHARES = [0, 0.25, 0.5, 0.75, 1];

const significant = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

// The range that holds every variant's interval, the required mean, and any `more` values.
export function scoreRange(score, more = []) {
  if (score.isBoolean) return [0, 1];
  const ends = [...score.variants.flatMap(({ mean, low, high }) => [mean, low, high]), score.required, ...more].filter((end) => end !== null);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const margin = (high - low) / 10 || 1;
  return [low - margin, high + margin];
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const across = (share) => PLOT.left + share * (PLOT.right - PLOT.left);
const heightIn = ([low, high], value) => PLOT.floor - ((value - low) / (high - low)) * (PLOT.floor - PLOT.top);
const tickLabel = (x, text, anchor = "middle") => shape("text", { x, y: PLOT.floor + 20, "text-anchor": anchor }, text);

function plotOf(label, range, ...parts) {
  const grid = GRID_SHARES.flatMap((share) => {
    const level = range[0] + share * (range[1] - range[0]);
    const y = heightIn(range, level);
    return [
      shape("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
      shape("text", { x: PLOT.left - 12, y: y + 4, "text-anchor": "end" }, significant(level)),
    ];
  });
  const title = shape("text", { x: across(0.5), y: PLOT.height - 4, "text-anchor": "middle" }, label);
  return shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": label }, ...grid, title, ...parts);
}

// A lettered point. If it would cover one in `taken`, it steps towards the middle, and a dotted line leads to its place.
function letteredPoint(head, variant, x, y, taken) {
  const step = x > across(0.5) ? -1 : 1;
  let moved = x;
  while (taken.some((other) => Math.hypot(other.x - moved, other.y - y) < 2 * POINT_RADIUS + 2)) moved += step;
  taken.push({ x: moved, y });
  return shape(
    "g",
    { class: `point ${colourOf(variant)}` },
    shape("title", {}, head.sides[variant].name),
    shape("line", { class: "leader", x1: x, x2: moved, y1: y, y2: y }),
    shape("circle", { cx: moved, cy: y, r: POINT_RADIUS }),
    shape("text", { x: moved, y: y + 4, "text-anchor": "middle" }, variantLetter(variant)),
  );
}

// The least round number that is no smaller than `step`.
function roundStep(step) {
  const unit = 10 ** Math.floor(Math.log10(step));
  return unit * [1, 1.25, 1.5, 2, 2.5, 4, 5, 10].find((factor) => unit * factor >= step);
}

export function costPlot(head, index) {
  const score = head.scores[index];
  const [range, taken] = [scoreRange(score), []];
  const most = 4 * roundStep((Math.max(...head.costs) * 1.1) / 4 || 0.25);
  const ticks = [0, 0.5, 1].map((share) => tickLabel(across(share), significant(share * most), share < 1 ? "middle" : "end"));
  const xOf = (variant) => across(head.costs[variant] / most);
  const intervals = score.variants.map(({ mean, low, high }, variant) => {
    const [x, y1, y2] = [xOf(variant), heightIn(range, low ?? mean), heightIn(range, high ?? mean)];
    return shape("line", { class: `trace ${colourOf(variant)}`, x1: x, x2: x, y1, y2 });
  });
  const points = score.variants.map(({ mean }, variant) => letteredPoint(head, variant, xOf(variant), heightIn(range, mean), taken));
  return plotOf(`${score.name} against ${head.costAxis.toLowerCase()}`, range, ...ticks, ...intervals, ...points);
}

// An eval of only the first rows is no measure of the others, so it gets a hollow dot and the line passes it by.
export function timePlot(head, index) {
  const [score, { history }] = [head.scores[index], head];
  const [range, taken] = [scoreRange(score, history.flatMap(({ means }) => means[index])), []];
  const xOf = (at) => across(history.length > 1 ? at / (history.length - 1) : 0.5);
  const traces = score.variants.map((_, variant) => {
    const known = [...history.entries()].filter(([, { means }]) => means[index][variant] !== null);
    const dots = known.map(([at, { means, isLimited }]) => ({ cx: xOf(at), cy: heightIn(range, means[index][variant]), isLimited }));
    const points = dots.filter((dot) => !dot.isLimited).map(({ cx, cy }) => `${cx},${cy}`);
    const circles = dots.map(({ cx, cy, isLimited }) => shape("circle", { cx, cy, r: 3, class: isLimited ? "limited" : "whole" }));
    return shape("g", { class: `trace ${colourOf(variant)}` }, shape("polyline", { points: points.join(" ") }), ...circles);
  });
  const points = score.variants.map(({ mean }, variant) => letteredPoint(head, variant, xOf(history.length - 1), heightIn(range, mean), taken));
  const ticks = [tickLabel(PLOT.left, moment(history[0].started), "start"), tickLabel(PLOT.right, moment(history.at(-1).started), "end")];
  return plotOf(`${score.name} in each eval`, range, ...(history.length > 1 ? ticks : []), ...traces, ...points);
}
