// What a search leaves in the timeline, and how its matches are marked.

import { element } from "./dom.js";
import { ARM } from "./tree.js";

const MOST_MARKS = 1000; // in one text

export const WHOLE_RUN = -1; // among the matches: the run's result, error, arguments, log or store

export const holds = (text, sought) => Boolean(sought) && text.toLowerCase().includes(sought.toLowerCase());

// An arm that matches keeps all its steps. One that only holds a match keeps those that went wrong.
export function rowsKeptBy(matches, tree) {
  const matching = new Set(matches.filter((row) => row !== WHOLE_RUN && row < tree.steps.length));
  const kept = tree.withAncestors(matching);
  const wholeArms = new Set();
  tree.steps.forEach((step, row) => {
    if (wholeArms.has(step.parent) || (step.kind === ARM && matching.has(row))) wholeArms.add(row);
    const isInKeptArm = kept.has(step.parent) && tree.steps[step.parent].kind === ARM;
    if (wholeArms.has(row) || (step.isTroubled && isInKeptArm)) kept.add(row);
  });
  return kept;
}

// The text as nodes, with each occurrence of `sought` in a <mark>.
export function highlighted(text, sought) {
  if (!sought) return [text];
  const pattern = new RegExp(sought.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu");
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    nodes.push(text.slice(end, match.index), element("mark", match[0]));
    end = match.index + match[0].length;
    if (nodes.length >= 2 * MOST_MARKS) break;
  }
  return [...nodes, text.slice(end)];
}
