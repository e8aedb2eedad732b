// Two runs side by side, with their differences.

import { addressOf } from "./address.js";
import { button, element, having } from "./dom.js";
import { counted, grouped, moment } from "./format.js";
import { askServer } from "./source.js";

// The text, with the words between the start and the end that it shares with `other` in an element of this tag.
function withChangeMarked(text, other, tag) {
  const [words, others] = [text, other ?? ""].map((own) => own.split(/(?<=\s)/));
  let [start, end] = [0, 0];
  const most = Math.min(words.length, others.length);
  while (start < most && words[start] === others[start]) start++;
  while (end < most - start && words.at(-1 - end) === others.at(-1 - end)) end++;
  const part = (from, to) => words.slice(from, to).join("");
  return [part(0, start), element(tag, part(start, words.length - end)), part(words.length - end)];
}

function bothSides(left, right) {
  if (left === right) return [element("div.side", left), element("div.side", right)];
  const side = (text, other, tag) =>
    text === null ? element("div.side") : element(`div.side.has-${tag}`, withChangeMarked(text, other, tag));
  return [side(left, right, "del"), side(right, left, "ins")];
}

function differenceOf([heading, lines]) {
  const cells = lines.flatMap((line) => (typeof line === "string" ? element("div.remark", line) : bothSides(...line)));
  return element("div.block", element("h3", heading), element("div.sides.code", cells));
}

export class CompareScreen {
  shownCalls = 0;

  constructor({ run, other }) {
    this.ids = [run, other];
    this.body = having(element("main#comparison", element("p", "Comparing…")), { tabIndex: 0 });
    const back = having(element("a.back", "All runs"), { href: "#" });
    this.root = element("div.screen", element("header", element("div.line", back, element("h1", "Two runs compared"))), this.body);
  }

  fetchFrom(start) {
    return askServer("compare", { run: this.ids[0], other: this.ids[1], start });
  }

  async start() {
    document.title = "Two runs compared";
    this.body.focus();
    const found = await this.fetchFrom(0);
    this.ids = found.runs.map((run) => run.id); // the older comes first
    const link = (run) => having(element("a", element("bdi", run.name)), { href: addressOf({ run: run.id }) });
    const when = (run, side) => `${side ? "Newer" : "Older"} · ${moment(run.started)} · ${run.id}`;
    const names = found.runs.map((run, side) => element("div.side", element("h2", link(run)), when(run, side)));
    const changes = Object.entries(found.changes).map(([change, count]) => `${grouped(count)} ${change}`);
    const facts = found.facts.flatMap(([name, left, right]) => [element("div.remark", name), ...bothSides(left, right)]);
    this.body.replaceChildren(
      element("div.sides", names, facts),
      ...found.texts.map(differenceOf),
      element("h2#differing", `Calls that differ: ${grouped(found.differingCount)} of ${grouped(found.callCount)}`),
      element("p#changes", changes.join(", ")),
    );
    this.addCalls(found);
  }

  addCalls({ calls, differingCount }) {
    this.body.append(...calls.map((call) => this.callOf(call)));
    this.shownCalls += calls.length;
    if (!calls.length || this.shownCalls >= differingCount) return;
    const more = button(".link.expander", `Show more of the ${counted(differingCount - this.shownCalls, "other call")}`, async () => {
      more.disabled = true;
      const found = await this.fetchFrom(this.shownCalls).finally(() => (more.disabled = false));
      more.remove();
      this.body.focus({ preventScroll: true });
      this.addCalls(found);
    });
    this.body.append(more);
  }

  callOf({ change, titles, rows, texts }) {
    const links = rows.map((row, side) => {
      const link = having(element("a", element("bdi", titles[side])), { href: addressOf({ run: this.ids[side], row }) });
      return element("div.side", row === null ? "Not in this run" : link);
    });
    return element("section.call", element("span.tag", change), element("div.sides", links), texts.map(differenceOf));
  }
}
