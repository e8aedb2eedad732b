// An eval's data, from the server. saved_eval.js answers the same questions from the page itself.

import { askServer } from "./source.js";

export function servedEval(job) {
  return {
    isServed: true,
    head: () => askServer("evaluation", { job }),
    rows: (start) => askServer("evaluation_rows", { job, start }),
    exchanges: (run) => askServer("exchanges", { run }),
  };
}
