"""Random programs of fan-outs, tasks, calls, model rounds and store accesses, with what each must give.

The expectation comes from a plain interpreter that runs one thing at a time and keeps vector clocks.
Nothing here may depend on the order of answers, so there is no `join_any`, timeout or cancel.
"""

import random
from dataclasses import dataclass, field

from support.prompts import prompt_file, section

_SHARED_PATHS = ("a", "b", "d", "d/x", "d/y")
_JOIN = "for _, r in ipairs(live[1] and tasks.join(live) or {}) do out[#out + 1] = r.result end live = {}"


@dataclass
class RandomProgram:
    source: str
    result: str | None  # None when two store accesses conflict


def random_program(seed):
    rng = random.Random(seed)
    steps = _steps(rng, depth=0)
    body = section("# T", "models.default('w')") + _sections("Main", 2, steps)
    oracle = _Oracle()
    result = oracle.run(steps, _Chain("0", "0", {"0": 0}, entry=1))
    return RandomProgram(prompt_file(body, "models: {w: {}}"), None if oracle.conflict else result)


def _steps(rng, depth):
    kinds = ["infer", "infer", "own", "write", "read", "glob", "limit"] + ["fanout", "spawn", "call", "join"] * (
        depth < 3
    )
    weights = [3, 3, 2, 2, 2, 1, 1] + [3, 3, 1, 2] * (depth < 3)
    steps = []
    for kind in rng.choices(kinds, weights, k=rng.randint(1, 5 - depth)):
        nested = _steps(rng, depth + 1) if kind in ("fanout", "spawn", "call") else None
        steps.append((kind, rng.randint(1, 3), rng.choice(_SHARED_PATHS), nested))
    return [*steps, ("join", 0, "", None)]


def _sections(name, level, steps):
    lines, children = ["local out, live = {sys.id}, {}"], ""
    for number, (kind, count, path, nested) in enumerate(steps):
        target = f"'{'#' * (level + 1)} S{number}'"
        lines.append(
            {
                "infer": "out[#out + 1] = models.infer(sys.id)",
                "own": "store.append('own/' .. sys.id, 'x'); out[#out + 1] = store.read('own/' .. sys.id)",
                "write": f"pcall(store.write, '{path}', 'x')",
                "read": f"store.exists('{path}')",
                "glob": "store.glob('d/*')",
                "limit": f"tasks.concurrency({count})",
                "fanout": f"out[#out + 1] = table.concat(fanout({target}, {{{'1,' * count}}}), ',')",
                "spawn": f"live[#live + 1] = tasks.spawn({target})",
                "call": f"out[#out + 1] = call({target})",
                "join": _JOIN,
            }[kind]
        )
        children += _sections(f"S{number}", level + 1, nested) if nested else ""
    lines.append("return '(' .. table.concat(out, ' ') .. ')'")
    return section(f"{'#' * level} {name}", "\n".join(lines)) + children


@dataclass
class _Chain:
    id: str
    task: str
    clock: dict
    entry: int = 0
    children: int = 0

    def child(self, as_task):
        child_id = f"{self.id}.{self.children}"
        self.children += 1
        return (
            _Chain(child_id, child_id, {**self.clock, child_id: 0})
            if as_task
            else _Chain(child_id, self.task, self.clock)
        )


@dataclass
class _Oracle:
    accesses: list = field(default_factory=list)
    conflict: bool = False

    def run(self, steps, chain):
        entry_id = f"{chain.id}.{chain.entry}"
        out, live, own = [entry_id], [], ""
        for kind, count, path, nested in steps:
            if kind == "infer":
                out.append(f"echo: {entry_id}")
            elif kind == "own":
                out.append(own := own + "x")
            elif kind in ("write", "read", "glob"):
                self.access(chain, kind, path)
            elif kind == "call":
                out.append(self.run(nested, chain.child(as_task=False)))
            elif kind == "spawn":
                live.append(self.spawn(nested, chain))
            elif kind == "fanout":
                out.append(",".join(self.join(chain, [self.spawn(nested, chain) for _ in range(count)])))
            elif kind == "join":
                out, live = out + self.join(chain, live), []
        return f"({' '.join(out)})"

    def spawn(self, steps, owner):
        task = owner.child(as_task=True)
        return task, self.run(steps, task)

    def join(self, owner, tasks):
        for task, _ in tasks:
            owner.clock.update({who: max(time, owner.clock.get(who, 0)) for who, time in task.clock.items()})
        return [result for _, result in tasks]

    def access(self, chain, kind, path):
        chain.clock[chain.task] += 1
        for task, time, other in self.accesses:
            unordered = chain.clock.get(task, 0) < time
            self.conflict |= unordered and (_disturbs((kind, path), other) or _disturbs(other, (kind, path)))
        self.accesses.append((chain.task, chain.clock[chain.task], (kind, path)))


def _disturbs(write, other):
    (kind, path), (other_kind, other_path) = write, other
    if other_kind == "glob":
        return kind == "write" and path.startswith("d/")
    return kind == "write" and (path == other_path or path.startswith(other_path + "/"))
