"""Works out an eval's figures and its verdict, once, as data. The job stores it, and every output only words it."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from promptforge.base.json import from_json
from promptforge.base.words import counted
from promptforge.contract.errors import FAILED_STATUS, VERDICT_STATUS, did_you_mean
from promptforge.cost.usage import Totals
from promptforge.documents.tables.layout import plain
from promptforge.jobs.evals import statistics
from promptforge.jobs.evals.figures import Labels, Samples, VariantFigures, brief, extremes
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.revision import Revision
from promptforge.jobs.evals.scores import Judge, LuaScore, Value
from promptforge.jobs.evals.statistics import Difference, Interval
from promptforge.journal.jobs import JobRecord
from promptforge.redaction.secrets import Secrets

Json = dict[str, Any]

_FEWEST_LABELS, _ENOUGH_LABELS = 10, 30  # to correct a judge at all, and to do it well
_MOST_CONFUSIONS = 100
_MOST_BROKEN_ROWS = 10


class Report(Struct):
    """The fields are those of `eval --json`."""

    ok: bool  # nothing is unmet, and there is no error
    variants: list[Json]
    repeat: int
    require: dict[str, float]
    unmet: list[str]  # a sentence for each variant and score that falls short of `require`, or fell since the revision
    errors: list[str]  # why the figures cannot be trusted
    paid: Json  # by this eval, with the judges' calls
    choice: Json | None  # which variant to ship, if there are several
    against: Json | None  # the `revision` and its `commit`
    since_last: list[Json]  # how each score has moved since the last eval of the file
    notes: list[str]  # what a reader of the figures should know

    @property
    def exit_status(self) -> int:
        return FAILED_STATUS if self.errors else VERDICT_STATUS if self.unmet else 0


class Baselines(NamedTuple):
    """The variants as a revision has them, by their numbers. One that is in neither mapping has not changed."""

    revision: Revision
    changed: Mapping[int, VariantFigures]
    incomparable: Mapping[int, str]  # with the cause
    record: JobRecord


class Reporter:
    """Makes one report."""

    def __init__(
        self, plan: Plan, variants: Sequence[VariantFigures], labels: Mapping[str, Labels], baselines: Baselines | None
    ) -> None:
        self._plan, self._variants, self._labels, self._baselines = plan, variants, labels, baselines
        self._everyone = [*variants, *(baselines.changed.values() if baselines else ())]
        self._repeat, self._groups = variants[0].repeat, plan.groups()
        self._worst: dict[str, float] = {}  # these three are by score
        self._best: dict[str, float] = {}
        self._is_boolean: dict[str, bool] = {}
        for score in plan.scores:
            everyones = [own.scores[score.name] for own in self._everyone]
            self._worst[score.name], self._best[score.name] = extremes(everyones)
            self._is_boolean[score.name] = all(samples.is_boolean for samples in everyones)
        self._unmet: list[str] = []
        self._errors: list[str] = []

    def report(self, previous: Json, judging: Totals, secrets: Secrets) -> Report:
        """`previous` is the last report of the same file, or empty."""
        plan, require = self._plan, self._plan.file.shape.require
        variants = [
            own.to_json({score.name: self._score(own, score) for score in plan.scores}) for own in self._variants
        ]
        self._errors += self._faults_of_scores()
        passing = [index for index, own in enumerate(self._variants) if self._check_requirements(own)]
        against = self._compare_with(self._baselines, variants) if self._baselines else None
        if not self._unmet:
            self._errors += [f"every run of {own.name} failed" for own in self._variants if not own.has_results]
        paid = Totals()
        for part in (*(own.paid for own in self._everyone), judging):
            paid.add(part.to_json())
        report = Report(
            ok=not self._unmet and not self._errors,
            variants=variants,
            repeat=self._repeat,
            require=require,
            unmet=self._unmet,
            errors=self._errors,
            paid=paid.to_json(),
            choice=self._choice(variants, passing) if variants[1:] else None,
            against=against,
            since_last=list(_changes_since(previous, variants)),
            notes=list(self._notes()),
        )
        return Report(**{name: secrets.mask_data(value) for name, value in msgspec.to_builtins(report).items()})

    def difference(self, own: Samples, other: Samples) -> Difference:
        """`own` less `other`, over the rows that both have."""
        return self._difference(own.filled(self._worst[own.name]), other.filled(self._worst[own.name]), own.name)

    def all_differences(self) -> Json:
        """For each score, a table of each variant less each other one and each older version, by their numbers."""
        return {
            score.name: [
                [
                    None
                    if own is other
                    else self.difference(own.scores[score.name], other.scores[score.name])._asdict()
                    for other in self._everyone
                ]
                for own in self._variants
            ]
            for score in self._plan.scores
        }

    def _difference(self, values: Sequence[float], others: Sequence[float], score: str) -> Difference:
        return statistics.paired_difference(values, others, self._repeat, self._is_boolean[score], self._groups)

    def _score(self, variant: VariantFigures, score: LuaScore | Judge) -> Json:
        own, first = variant.scores[score.name], self._variants[0].scores[score.name]
        figures: Json = self._interval(own)._asdict() | {
            "is_boolean": self._is_boolean[score.name],
            "errors": own.errors,
            "unlabelled": own.unlabelled,
            "failed_as": self._worst[score.name],
            "difference": None if own is first else self.difference(own, first)._asdict(),
        }
        if isinstance(score, Judge):
            figures["reasons"] = [{"row": row, "value": value, "reason": text} for value, row, text in own.reasons]
        elif score.compares:
            commonest = sorted(own.confusions.items(), key=lambda item: (-len(item[1].rows), item[0]))
            figures["confusions"] = [
                {"expected": pair.expected, "got": pair.got, "rows": len(pair.rows)}
                for _, pair in commonest[:_MOST_CONFUSIONS]
            ]
            figures["recall"] = own.recall()
        if score.name in self._labels:
            pairs = self._pairs(score.name)
            figures |= {
                "judge_mean": self._plain_interval(own, None).mean,
                "agreement": sum(value == label for value, label in pairs) / len(pairs) if pairs else None,
                "labels": len(pairs),
                "unlabelled": self._plan.row_count - len(self._labels[score.name]),
                "is_corrected": len(pairs) >= _FEWEST_LABELS,
            }
        return figures

    def _pairs(self, score: str) -> list[tuple[Value, Value]]:
        """A judge's value and people's, for each distinct row that they labelled."""
        labelled = sorted(self._labels.get(score, {}).items())
        return list({self._groups[row - 1] if self._groups else row: pair for row, pair in labelled}.values())

    def _plain_interval(self, samples: Samples, outage_as: float | None) -> Interval:
        values = samples.filled(self._worst[samples.name], outage_as)
        return statistics.mean_interval(values, self._repeat, self._is_boolean[samples.name], self._groups)

    def _interval(self, samples: Samples, outage_as: float | None = None) -> Interval:
        """A judge's is corrected by people's labels, if it has enough. A failure still counts as the worst."""
        pairs, failed = self._pairs(samples.name), len(samples.failures)
        if len(pairs) < _FEWEST_LABELS or failed == len(samples.values):
            return self._plain_interval(samples, outage_as)
        known = [value for value in samples.values if not math.isnan(value)]
        is_boolean = all(label in (0, 1) for _, label in pairs)
        values = samples.filled(math.fsum(known) / len(known))
        corrected = statistics.corrected_interval(values, self._repeat, pairs, is_boolean, self._groups)
        worst = min(self._worst[samples.name], *(label for _, label in pairs))
        of_failures = worst * failed + (0 if outage_as is None else (outage_as - worst) * len(samples.outages))
        mean, low, high = (((end or 0) * len(known) + of_failures) / len(values) for end in corrected)
        return Interval(mean, low, high)

    def _check_requirements(self, variant: VariantFigures) -> bool:
        """Collects what the variant does not meet. Gives whether it meets all."""
        meets_all = variant.has_results
        for name, least in self._plan.file.shape.require.items():
            samples = variant.scores[name]
            mean, failures, outages = self._interval(samples).mean, len(samples.failures), len(samples.outages)
            failures_would_pass = _reaches(self._worst[name], least)
            if not _reaches(mean, least):
                text = f"{variant.name} has {name} = {mean:.6g}, and {least:g} is required"
            elif failures and failures_would_pass:
                text = f"{variant.name} has no {name} for {counted(failures, 'run')}, which cannot count as {least:g}"
            else:
                continue
            meets_all = False
            # A number has no known top, so any run that is missing might have lifted it.
            could_reach = not self._is_boolean[name] or _reaches(self._interval(samples, 1).mean, least)
            if outages and could_reach and (outages == failures or not failures_would_pass):
                self._errors.append(_undecided(f"{variant.name} meets `require` for {name}", outages))
            else:
                self._unmet.append(text)
        return meets_all

    def _compare_with(self, baselines: Baselines, variants: list[Json]) -> Json:
        """Gives each score its `against`, and collects the falls."""
        revision = baselines.revision
        compared = [
            (index, samples, baselines.changed.get(index, own).scores[name])
            for index, own in enumerate(self._variants)
            for name, samples in own.scores.items()
            if index not in baselines.incomparable
        ]
        for variant in variants:
            for score in variant["scores"].values():
                score["against"] = None
        pairs = [(own, old) for _, own, old in compared]
        differences = [self.difference(own, old) for own, old in pairs]
        ps = _adjusted(pairs, differences)
        at_best, at_worst = self._falls(pairs, is_lucky=True), self._falls(pairs, is_lucky=False)
        for (index, own, old), change, p, surely, possibly in zip(
            compared, differences, ps, at_best, at_worst, strict=True
        ):
            name, score = variants[index]["name"], variants[index]["scores"][own.name]
            score["against"] = change._asdict() | {"adjusted_p": p, "within_noise": statistics.is_noise(p)}
            score["broken_rows"] = self._broken_rows(index, own, old, baselines) if change.worse else []
            if surely:
                rows = f"{counted(change.worse, 'row')} worse and {change.better:,} better"
                self._unmet.append(
                    f"{name} has {own.name} {-change.mean:.3g} lower than at {revision.name}, with {rows}"
                )
            elif possibly and (outages := len(own.outages) + len(old.outages)):
                self._errors.append(_undecided(f"{own.name} of {name} fell since {revision.name}", outages))
        return {"revision": revision.name, "commit": revision.commit}

    def _falls(self, pairs: Sequence[tuple[Samples, Samples]], is_lucky: bool) -> list[bool]:
        """Which scores fell by more than noise, at the best or the worst for the runs that the provider failed."""
        differences = []
        for own, old in pairs:
            worst, best = self._worst[own.name], self._best[own.name]
            now, before = (worst, worst) if own is old else (best, worst) if is_lucky else (worst, best)
            differences.append(self._difference(own.filled(worst, now), old.filled(worst, before), own.name))
        ps = _adjusted(pairs, differences)
        return [own.mean < 0 and not statistics.is_noise(p) for own, p in zip(differences, ps, strict=True)]

    def _broken_rows(self, index: int, own: Samples, old: Samples, baselines: Baselines) -> list[Json]:
        """The rows that fell furthest, each with what it gave before and gives now."""
        now, before = own.filled(self._worst[own.name]), old.filled(self._worst[own.name])
        changes = statistics.row_means([new - was for new, was in zip(now, before, strict=True)], self._repeat)
        fallen = sorted((change, row) for row, change in enumerate(changes) if change < 0)[:_MOST_BROKEN_ROWS]
        places = [
            min(range(row * self._repeat, (row + 1) * self._repeat), key=lambda place: now[place] - before[place])
            for _, row in fallen
        ]
        old_index = self._everyone.index(baselines.changed[index])
        wanted = {(variant, place) for variant in (index, old_index) for place in places}
        lines = {
            key: from_json(row.line)
            for row in baselines.record.rows()
            if (key := (row.variant, ((row.number or 0) - 1) * self._repeat + row.sample)) in wanted and row.line
        }
        inputs = self._plan.variants[index].shared.program.signature.parameters
        return [
            _broken_row(own.name, inputs, lines[old_index, place], lines[index, place])
            for place in places
            if (index, place) in lines and (old_index, place) in lines
        ]

    def _choice(self, variants: Sequence[Json], passing: Sequence[int]) -> Json | None:
        """By the first score, among the variants that meet `require`. None if there is no such variant."""
        name = self._plan.scores[0].name
        ranked = sorted(passing, key=lambda index: -variants[index]["scores"][name]["mean"])
        if not ranked:
            return None
        best = self._variants[ranked[0]].scores[name]
        close = [
            variants[own] for own in ranked if self.difference(self._variants[own].scores[name], best).within_noise
        ]
        costs = [own["cost_per_run"] for own in close]
        cheapest = close[0] if len(close) == 1 else None if None in costs else close[costs.index(min(costs))]
        return {
            "score": name,
            "best": close[0]["name"],
            "within_noise": [own["name"] for own in close[1:]],
            "cheapest": cheapest["name"] if cheapest else None,
            "cost_per_1000_rows": None if None in costs else 1000 * min(costs),
        }

    def _faults_of_scores(self) -> Iterator[str]:
        seen = sorted({field for own in self._variants for field in own.fields})
        has_results = any(own.has_results for own in self._variants)
        for score in self._plan.scores:
            # An older version may lack what an expression reads, but a judge that failed on it could hide a fall.
            scored = self._everyone if isinstance(score, Judge) else self._variants
            everyones = [own.scores[score.name] for own in scored]
            if any(samples.is_broken for samples in everyones):
                yield f"the score `{score.name}` could not be worked out for every row"
            if _has_lists_against_text(everyones):
                yield f'the score `{score.name}` compares lists with text; write each cell as JSON, such as ["a", "b"]'
            # A misspelt field is nil in every row, so a comparison with it would be false without a word.
            for field in score.needed_fields if isinstance(score, LuaScore) and has_results else ():
                if field not in seen:
                    text = f"the score `{score.name}` reads `data.{field}`, which no result has"
                    yield "; ".join(filter(None, (text, did_you_mean(field, seen))))

    def _notes(self) -> Iterator[str]:
        if self._groups and (distinct := len(set(self._groups))) < len(self._groups):
            yield f"Only {distinct:,} of the {len(self._groups):,} rows are distinct. Identical ones are one sample."
        for name in self._labels:
            if (count := len(self._pairs(name))) < _ENOUGH_LABELS:
                purpose = "to correct the judge" if count < _FEWEST_LABELS else "for a firm correction"
                yield f"`{name}` has {counted(count, 'label')}, too few {purpose}. Label {_ENOUGH_LABELS} rows or more."
        if baselines := self._baselines:
            for index, cause in baselines.incomparable.items():
                yield f"{self._variants[index].name} is not compared with {baselines.revision.name}, where {cause}"
            for index, old in baselines.changed.items():
                if old.model and old.model != self._variants[index].model:
                    yield f"{old.name} has other roles, and ran on {old.model}."
                if unscored := max(len(samples.failures) for samples in old.scores.values()):
                    yield f"{old.name} has no score for {counted(unscored, 'run')}. Such a run counts as the worst."


def _reaches(mean: float, least: float) -> bool:
    return mean >= least or math.isclose(mean, least)


def _undecided(question: str, outages: int) -> str:
    return f"the provider failed {counted(outages, 'run')}, so it is not known whether {question}; run the eval again"


def _adjusted(pairs: Sequence[tuple[Samples, Samples]], differences: Sequence[Difference]) -> list[float]:
    """A variant that has not changed cannot raise a false alarm, so it does not count among the tests."""
    tested = [index for index, (own, old) in enumerate(pairs) if own is not old]
    ps = dict(zip(tested, statistics.adjusted([differences[index].p for index in tested]), strict=True))
    return [ps.get(index, 1.0) for index in range(len(pairs))]


def _has_lists_against_text(everyones: Sequence[Samples]) -> bool:
    """Whether nothing was right because no cell spells a list, which is the data's fault and no variant's."""
    pairs = [pair for samples in everyones for pair in samples.confusions.values()]
    are_unlike = all(isinstance(own.got, list) and brief(own.expected)[:1] != "[" for own in pairs)
    return bool(pairs) and are_unlike and not any(value > 0 for samples in everyones for value in samples.values)


def _broken_row(score: str, inputs: Collection[str], before: Json, now: Json) -> Json:
    def answer_in(line: Json) -> str:
        if not line["ok"]:
            return brief(f"failed: {line['error']['message']}")
        return brief(line.get("compared", {}).get(score, {}).get("got", line["result"]))

    given = [cell for column, cell in now["values"].items() if plain(column) in map(plain, inputs)]
    reason = now.get("reasons", {}).get(score)
    return {
        "row": now["row"],
        "input": brief(", ".join(map(brief, given or now["values"].values()))),
        "before": answer_in(before),
        "now": answer_in(now),
        "reason": reason and brief(reason),
        "run": now["run"],
    }


def _changes_since(previous: Json, variants: Sequence[Json]) -> Iterator[Json]:
    earlier = {own["name"]: own for own in previous.get("variants", ())}
    for variant in variants:
        last = earlier.get(variant["name"], {"scores": {}})
        for name, score in variant["scores"].items():
            if name in last["scores"]:
                change = score["mean"] - last["scores"][name]["mean"]
                yield {"variant": variant["name"], "score": name, "change": change, "rows_then": last["rows"]}
