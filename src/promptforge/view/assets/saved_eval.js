// The page that `eval --html` writes. Its data is what `eval_page` in page.py saved.

import { showScreens } from "./address.js";
import { EvalScreen } from "./eval.js";
import { savedData } from "./source.js";

function savedEval(data) {
  const leftOut = (run) => [["left out of this page, for its size", `promptforge runs show ${run}`, "note"]];
  return {
    isServed: false,
    head: async () => data.head,
    rows: async () => ({ rows: data.rows, next: null }),
    exchanges: async (run) => data.exchanges[run]?.map((number) => data.blocks[number]) ?? leftOut(run),
  };
}

const savedSource = savedEval(savedData());

showScreens((address) => new EvalScreen(savedSource, address));
