// The pane with all that is known about the selected step, or about the run.

import { button, element, having, keyed, patchChildren } from "./dom.js";
import { counted } from "./format.js";
import { highlighted, holds } from "./search.js";

const SHOWN_CHARACTERS = 100000;
const LEADING_TONES = ["failure", "source", "question"]; // these blocks come before the facts
const EARLIER = "earlier messages";

export class Detail {
  root = having(element("aside#detail"), { tabIndex: 0, ariaLabel: "Details" });
  opened = new Set(); // the keys of what the user has asked to see
  earlierBlocks = [];

  constructor(screen) {
    this.screen = screen;
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") screen.timeline.rows.root.focus();
    });
  }

  // A `row` of null is the run as a whole. Showing the same row again leaves the user where they were in it.
  async show(row, sought) {
    const request = (this.loaded = this.screen.source.detail(row));
    const detail = await request;
    if (request !== this.loaded) return;
    const isNew = row !== this.row || sought !== this.sought;
    Object.assign(this, { row, sought, detail });
    if (!isNew) return this.draw();
    this.opened.clear();
    this.root.replaceChildren();
    this.draw();
    this.root.scrollTop = 0;
    this.root.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  draw() {
    const { title, blocks, earlier } = this.detail;
    const leads = ([, , tone]) => LEADING_TONES.includes(tone);
    const parts = element(
      "div",
      element("h2", element("bdi", title)),
      this.blocksOf(blocks.filter(leads), "leading"),
      this.factList(this.detail),
      earlier != null && this.earlierMessages(earlier),
      this.blocksOf(blocks.filter((block) => !leads(block)), "own"),
    );
    patchChildren(this.root, [parts]);
  }

  factList({ links, facts }) {
    const link = (text, row) => button(".link", element("bdi", text), () => this.screen.goTo(row));
    const pairs = [...links.map(([name, text, row]) => [name, link(text, row)]), ...facts];
    const terms = pairs.flatMap(([name, value], index) => [
      name !== pairs[index - 1]?.[0] && keyed(name, element("dt", name)),
      keyed(name, element("dd", value)),
    ]);
    return element("dl", terms);
  }

  earlierMessages(last) {
    if (this.opened.has(EARLIER)) return keyed(EARLIER, element("div", this.blocksOf(this.earlierBlocks, EARLIER)));
    const load = async () => (this.earlierBlocks = (await this.screen.source.conversation(last)).flat());
    return this.expander(EARLIER, "Show the earlier messages", load);
  }

  // A block's key holds its heading, so it keeps its element when another block appears before it.
  blocksOf(blocks, group) {
    return blocks.map(([heading, text, tone]) => {
      const key = `${group} ${heading}`;
      const isFolded = tone === "folded" && !this.opened.has(key) && !holds(text, this.sought);
      if (isFolded) return this.expander(key, `Show ${heading}`);
      const content = tone === "image" ? having(new Image(), { src: text, alt: "An image" }) : this.textBoxes(text, key);
      return keyed(key, element(`div.block.is-${tone}`, element("h3", heading), content));
    });
  }

  // A box can take the focus, so that the arrow keys scroll it.
  textBoxes(text, blockKey) {
    const box = (own) => having(element("pre", highlighted(own, this.sought)), { tabIndex: 0 });
    const [rest, key] = [text.slice(SHOWN_CHARACTERS), `rest of ${blockKey}`];
    if (!rest || holds(rest, this.sought)) return [box(text)];
    const label = `Show ${counted(rest.length, "more character")}`;
    const more = this.opened.has(key) ? keyed(key, element("div", box(rest))) : this.expander(key, label);
    return [box(text.slice(0, SHOWN_CHARACTERS)), more];
  }

  // A button that gives way to the element with this key, once `load` is done.
  expander(key, label, load) {
    const open = async () => {
      const row = this.row;
      await load?.();
      if (row !== this.row) return;
      this.opened.add(key);
      this.draw();
      this.root.querySelector(`[data-key="${CSS.escape(key)}"] pre`)?.focus({ preventScroll: true });
    };
    return keyed(key, button(".link.expander", label, open));
  }

  async focusText() {
    await this.loaded;
    (this.root.querySelector(".is-reply pre, .is-failure pre") ?? this.root).focus();
  }
}
