// The top of an eval's page: each score with its interval, what the command concluded, and a plot.

import { keepInAddress } from "./address.js";
import { chooser, element, having } from "./dom.js";
import { costPlot, scoreRange, timePlot } from "./eval_plots.js";
import { colourOf, sideMark } from "./eval_row.js";
import { moment } from "./format.js";
import { linkTo } from "./job_parts.js";

function tableOf(id, headings, rows) {
  const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element(`table#${id}`, element("thead", line("th", headings)), element("tbody", rows.map((cells) => line("td", cells))));
}

function intervalBar(score, variant) {
  const { mean, low: from, high: to } = score.variants[variant];
  const [low, high] = scoreRange(score);
  const marked = (kind, start, end = start) => {
    const mark = element(`span.${kind}`);
    mark.style.left = `${(100 * (start - low)) / (high - low)}%`;
    mark.style.right = `${(100 * (high - end)) / (high - low)}%`;
    return mark;
  };
  const hasLeast = score.required !== null && score.required <= high && score.required >= low;
  const marks = [hasLeast && marked("least", score.required), from !== null && marked("reach", from, to), marked("mean", mean)];
  return element(`div.interval.${colourOf(variant)}`, marks);
}

// The best variant of each score comes first.
function scoreTable(head, chosenBase) {
  const base = head.sides[chosenBase].of === null ? chosenBase : 0;
  const earlier = head.sides.find((side) => side.of !== null);
  const sinceEarlier = (variant, against) => {
    const side = head.sides.findIndex(({ of }) => of === variant);
    return side >= 0 && element("span", element("span.narrow", `${earlier.heading}: `), against[side]);
  };
  const rowsOf = (score) => {
    const ranked = [...score.variants.entries()].sort(([, one], [, other]) => other.mean - one.mean);
    return ranked.map(([variant, { meanText, intervalText, against }], rank) => [
      rank === 0 && element("bdi", score.name),
      [sideMark(head, variant), " ", element("bdi", head.sides[variant].name)],
      element("strong", meanText),
      intervalBar(score, variant),
      intervalText,
      against[base],
      sinceEarlier(variant, against),
    ]);
  };
  const against = head.usage.length > 1 && ["Against ", sideMark(head, base)];
  return tableOf("scores", ["Score", "Variant", "Mean", "", "95% interval", against, earlier?.heading], head.scores.flatMap(rowsOf));
}

function usageTable(head) {
  return tableOf("usage", ["variant", ...head.usageHeadings], head.usage.map((cells, variant) => [sideMark(head, variant), ...cells]));
}

function historyTable(head, score, isServed) {
  const rows = head.history.toReversed().map(({ id, started, rows, means }) => [
    isServed && id !== head.summary.id ? linkTo(moment(started), { eval: id }) : moment(started),
    rows,
    ...means[score].map((mean) => mean?.toFixed(3)),
  ]);
  return tableOf("history", ["Eval", "Of", ...head.usage.map((_, variant) => sideMark(head, variant))], rows);
}

export class EvalFigures {
  constructor(head, isServed, plotted) {
    Object.assign(this, { head, isServed, plotted: plotted === "time" ? "time" : "cost" });
    this.scores = element("div");
    this.history = element("div");
    this.plot = element("div#plot");
    const kinds = chooser("plotted", "What to plot", [["cost", "Against cost"], ["time", "Over time"]], this.plotted, (kind) => {
      this.plotted = kind;
      keepInAddress({ plot: kind });
      this.drawPlot();
    });
    const sentences = (name, texts) => texts.map((text) => element(`p.${name}`, element("bdi", text)));
    const rest = [...sentences("conclusion", head.conclusions), usageTable(head), ...sentences("caveat", head.caveats)];
    const tables = element("div.tables", this.scores, this.history, rest);
    this.root = having(element("section#figures", tables, element("div.plot", element("div.controls", kinds), this.plot)), { tabIndex: 0 });
  }

  draw({ score, base }) {
    this.score = score;
    this.scores.replaceChildren(scoreTable(this.head, base));
    this.drawPlot();
  }

  drawPlot() {
    const { head, score } = this;
    const isOverTime = this.plotted === "time";
    this.plot.replaceChildren(isOverTime ? timePlot(head, score) : costPlot(head, score));
    this.history.replaceChildren(isOverTime ? historyTable(head, score, this.isServed) : "");
  }
}
