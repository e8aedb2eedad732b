// What the list, a job's page and an eval's page have in common.

import { addressOf } from "./address.js";
import { chooser, element, having, patchChildren } from "./dom.js";
import { counted, duration, moment } from "./format.js";

const PREVIEW_LENGTH = 200;

export const jobBadge = (status) => element(`span.status.is-${status.replaceAll(" ", "-")}`, status);

export const linkTo = (text, fields) => having(element("a", text), { href: addressOf(fields) });

export const preview = (text) => element("bdi.preview", text?.slice(0, PREVIEW_LENGTH));

export const columnsPreview = (columns) => preview(columns.map(([, value]) => value).join(" · "));

export function columnList(columns) {
  return element("dl", columns.flatMap(([name, value]) => [element("dt", element("bdi", name)), element("dd", element("bdi", value))]));
}

export function statusChooser(statuses, value, onchange) {
  return chooser("status", "Status", [["", "Any status"], ...statuses.map((status) => [status, status])], value, onchange);
}

// It leaves a text alone that has not changed, so that the user's selection of it stays.
export const setText = (parent, text) => patchChildren(parent, [new Text(text)]);

// A job's name, status and counts, when it ran, and why it is not done. `summary` is from job_summary.py.
export function jobTitles(summary, isServed, ...links) {
  const { name, status, counts, started, seconds, calls, cost, failings, group } = summary;
  const paid = [calls > 0 && counted(calls, "model call"), cost];
  const ways = [isServed && linkTo("Its runs", { group }), ...links];
  const facts = [counts, moment(started), seconds != null && duration(seconds), ...paid, ...ways];
  return [
    element("div.line", isServed && having(element("a.back", "All runs"), { href: "#" }), element("h1", element("bdi", name)), jobBadge(status)),
    element("p#summary", facts.filter(Boolean).flatMap((fact, index) => [index > 0 && " · ", element("span", fact)])),
    element("div.failings", failings.map((text) => element("p", element("bdi", text)))),
  ];
}
