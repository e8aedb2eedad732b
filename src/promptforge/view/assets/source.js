// Where a run's data comes from: the server, or the page itself. Both answer the same questions.

import { pause, showAlert } from "./dom.js";
import { WHOLE_RUN, holds } from "./search.js";

const RETRY_MILLISECONDS = 2000;
const NO_ANSWER = "The viewer does not answer. If it has stopped, start it again with `promptforge view`.";

let screenNumber = 0;
window.addEventListener("hashchange", () => screenNumber++);

// If the user has gone to another screen meanwhile, this never settles, so the code that waits for it goes no further.
export async function askServer(name, query) {
  const askedFrom = screenNumber;
  const given = Object.entries(query).filter(([, value]) => value != null);
  const response = await fetch(`${name}?${new URLSearchParams(given)}`).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (askedFrom !== screenNumber) return new Promise(() => {});
  if (text && document.getElementById("alert").textContent === NO_ANSWER) showAlert("");
  if (text && response.ok) return JSON.parse(text);
  throw Object.assign(new Error(text || NO_ANSWER), { isExpected: true });
}

// Calls `refresh` now, and again for as long as `root` is on the page. `refresh` gives the milliseconds to wait, or
// nothing to stop. If one of its requests fails, the page says so until a later try succeeds.
export async function poll(root, refresh) {
  let hasFailed = false;
  while (root.isConnected) {
    let milliseconds = RETRY_MILLISECONDS;
    try {
      milliseconds = await refresh();
      if (hasFailed) showAlert("");
      hasFailed = false;
    } catch (error) {
      if (!error.isExpected) throw error;
      showAlert(error.message);
      hasFailed = true;
    }
    if (milliseconds == null) return;
    await pause(milliseconds);
  }
}

export function servedRun(run) {
  return {
    isServed: true,
    outline: (start, since) => askServer("outline", { run, start, since }),
    labels: (rows) => askServer("labels", { run, rows }),
    detail: (row) => askServer("detail", { run, row }),
    conversation: (message) => askServer("conversation", { run, message }),
    search: (text, replies) => askServer("search", { run, text, replies }),
  };
}

export const savedData = () => JSON.parse(document.getElementById("data").textContent);

// `data` is what `run_page` in page.py saved. It refers to blocks and facts by their numbers.
export function savedRun(data) {
  const blocksOf = (numbers) => numbers.map((number) => data.blocks[number]);
  const labelOf = (row) => Object.fromEntries(data.labelFields.map((name, index) => [name, data.labels[row][index]]));
  return {
    isServed: false,
    outline: async () => data.outline,
    labels: async (rows) => rows.map(labelOf),
    async detail(row) {
      const [title, facts, blocks, earlier, links] = row === null ? data.overview : data.details[row];
      return { title, facts: facts.map((number) => data.facts[number]), blocks: blocksOf(blocks), earlier, links };
    },
    async conversation(last) {
      const messages = [];
      for (let number = last; number !== null; number = data.messages[number][0]) {
        messages.push(blocksOf(data.messages[number][1]));
      }
      return messages.reverse();
    },
    async search(text, onlyReplies) {
      const isSearched = (tone) => (onlyReplies ? tone === "reply" : !["image", "source"].includes(tone));
      const matches = data.blocks.map(([, own, tone, values]) => isSearched(tone) && holds(values ?? own, text));
      const rowMatches = (row) => {
        const [[title], [, , blocks]] = [data.labels[row], data.details[row]];
        const blockMatches = (number) => matches[number] && data.blocks[number][2] !== "folded"; // as a list of tools is
        return blocks.some(blockMatches) || (!onlyReplies && holds(title, text));
      };
      const rows = [...data.details.keys()].filter(rowMatches);
      return data.overview[2].some((number) => matches[number]) ? [WHOLE_RUN, ...rows] : rows;
    },
  };
}
