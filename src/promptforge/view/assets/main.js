// The page that `promptforge view` serves. The address says which screen is shown.
//
// To add a screen, write a module like job.js, name it here, and add the answers that it needs to server.py.

import { showScreens } from "./address.js";
import { CompareScreen } from "./compare.js";
import { EvalScreen } from "./eval.js";
import { JobScreen } from "./job.js";
import { ListScreen } from "./list.js";
import { RunScreen } from "./run.js";
import { servedEval } from "./served_eval.js";
import { servedRun } from "./source.js";

showScreens((address) => {
  if (address.run && address.other) return new CompareScreen(address);
  if (address.run) return new RunScreen(servedRun(address.run), address);
  if (address.eval) return new EvalScreen(servedEval(address.eval), address);
  if (address.job) return new JobScreen(address);
  return new ListScreen(address);
});
