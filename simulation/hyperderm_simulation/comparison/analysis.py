"""From a comparison's finished runs to its findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hyperderm.metrics.bootstrap import FEWEST_IN_A_CLASS, FEWEST_LESIONS, Interval, interval
from hyperderm.metrics.counted import exact_interval, mean_rate
from hyperderm.metrics.paired import Difference, Judgement, judge, paired
from hyperderm.metrics.scores import Numbers
from hyperderm.progress import advance
from hyperderm.run.folder import RunFolder
from hyperderm_simulation.comparison.arms import Arm, Trial
from hyperderm_simulation.comparison.findings import (
    COSTS,
    SCORES,
    VALIDATION,
    ArmFindings,
    Findings,
    OwnModelFindings,
    SiteFindings,
    Spread,
    VariantFindings,
    WithinSite,
)
from hyperderm_simulation.comparison.folder import Commission, ComparisonFolder
from hyperderm_simulation.comparison.plan import Plan
from hyperderm_simulation.comparison.shared_test_set import Folds, Rows, SharedTestSet

Series = Sequence[Arm]
"""One arm in each fold."""


def analyse(folder: ComparisonFolder, commission: Commission, trials: Sequence[Trial]) -> Findings:
    plan, by_variant = commission.plan, defaultdict(list)
    for trial in trials:
        by_variant[trial.variant.name].append(trial)
    first = by_variant[trials[0].variant.name]
    samples = [sample for trial in first for sample in trial.federated.samples]
    test_set = SharedTestSet(samples, commission.taxonomy)
    analyst = _Analyst(folder, test_set, plan)
    variants: list[VariantFindings] = []
    for folds in by_variant.values():
        advance("Resampling the test lesions", len(variants), len(by_variant))
        variants.append(analyst.variant(folds))

    ranked_by = "balanced_accuracy" if plan.cross_validates else VALIDATION
    best, *others = variants = sorted(
        variants, key=lambda v: -(v.mean("federated", ranked_by) or 0)
    )
    for variant in others:
        pair = ([trial.federated for trial in by_variant[each.name]] for each in (variant, best))
        variant.federated_minus_best = analyst.differences(*pair)
    return Findings(
        seeds=plan.seed_values,
        folds=[trial.federated.fold for trial in first] if plan.cross_validates else [],
        unseen_sites=plan.leave_site_out,
        test_images=len(test_set.samples),
        test_lesions=len(set(test_set.lesions)),
        urgent_branch=by_variant[best.name][0].variant.settings.urgent_branch,
        ranked_by=ranked_by,
        variants=variants,
    )


class _Analyst:
    def __init__(self, folder: ComparisonFolder, test_set: SharedTestSet, plan: Plan) -> None:
        self._folder, self._test_set = folder, test_set
        self._seeds, self._unseen_sites = plan.seed_values, plan.leave_site_out

    def variant(self, folds: Sequence[Trial]) -> VariantFindings:
        all_series = list(zip(*(trial.arms for trial in folds), strict=True))
        alone = [series for series in all_series if series[0].kind == "alone"]
        *centralized, federated = together = [s for s in all_series if not s[0].site]
        own = self._own_models(federated)
        arms = [self._arm(series) for series in (*all_series, *own)]
        if alone:
            arms.append(_mean_of([each for each in arms if each.arm == "alone"]))
        rows_at = self._rows_by_site(federated)
        return VariantFindings(
            name=folds[0].variant.name,
            arms=arms,
            federated_minus_centralized=(
                self.differences(federated, *centralized) if centralized else {}
            ),
            beats_centralized=self._judge(federated, *centralized).verdict if centralized else None,
            sites=[self._joining(federated, each, rows_at.get(each[0].site, ())) for each in alone],
            within_sites=list(self._within_sites([*together, *own], rows_at)),
            own_models=[
                self._against_own(series, all_series, site, rows)
                for series in own
                for site, rows in rows_at.items()
            ],
        )

    def differences(self, first: Series, second: Series) -> dict[str, Difference]:
        """Of the means over seeds. The interval is for the draw of test lesions, not of seeds."""
        gaps = self._mean_replicates(first) - self._mean_replicates(second)
        left, right, differences = self._scores(first), self._scores(second), {}
        for key, replicates in zip(SCORES, gaps.T, strict=True):
            minuend, subtrahend = left[key].mean, right[key].mean
            gap = None if minuend is None or subtrahend is None else minuend - subtrahend
            differences[key] = paired(gap, replicates, self._test_set.lesions)
        return differences

    def _runs(self, series: Series) -> list[Folds]:
        """For each seed."""

        def answers(arm: Arm, seed: int) -> Path:
            run = self._folder.run(arm.run_name(seed))
            return run.own_predictions if arm.kind == "own" else run.predictions

        return [tuple(answers(arm, seed) for arm in series) for seed in self._seeds]

    def _own_models(self, federated: Series) -> list[Series]:
        """That arm, if every run has them. An unseen site has no image to adapt with."""
        own = [arm._replace(kind="own") for arm in federated]
        are_there = all(file.exists() for files in self._runs(own) for file in files)
        return [own] if are_there and not self._unseen_sites else []

    def _against_own(
        self, own: Series, others: Sequence[Series], site: str, rows: Rows
    ) -> OwnModelFindings:
        rivals = (s for s in others if s[0].kind == "federated" or s[0].site == site)
        found = {series[0].kind: self._judge(own, series, rows) for series in rivals}
        return OwnModelFindings(
            site=site,
            federated=found["federated"],
            fine_tuned=found.get("fine_tuned"),
            alone=found.get("alone"),
        )

    def _arm(self, series: Series) -> ArmFindings:
        arm, runs = series[0], self._runs(series)
        by_seed = [[_own_figures(RunFolder(file.parent), arm) for file in folds] for folds in runs]
        own = {
            key: Spread.of([Spread.of([each[key] for each in folds]).mean for folds in by_seed])
            for key in by_seed[0][0]
        }
        return ArmFindings(
            arm=arm.kind,
            site=arm.site,
            runs=[file.parent.name for folds in runs for file in folds],
            figures=self._scores(series) | own,
            intervals={} if arm.site else self._intervals(series),
        )

    def _scores(self, series: Series, rows: Rows = None) -> dict[str, Spread]:
        by_seed = np.array([self._test_set.scores(runs, rows) for runs in self._runs(series)])
        return {
            key: Spread.of([None if np.isnan(value) else value for value in values])
            for key, values in zip(SCORES, by_seed.T.tolist(), strict=True)
        }

    def _intervals(self, series: Series, rows: Rows = None) -> dict[str, Interval]:
        found: dict[str, Interval | None] = {}
        if len(set(self._test_set.lesions_in(rows))) >= FEWEST_LESIONS:
            found |= zip(SCORES, map(interval, self._mean_replicates(series, rows).T), strict=True)
        recalls = self._test_set.recalls(self._is_right(series), rows)
        is_thin = any(round(lesions) < FEWEST_IN_A_CLASS for _, lesions in recalls)
        if is_thin and (balanced := mean_rate(recalls)):
            found["balanced_accuracy"] = balanced.interval
        scores = self._scores(series, rows)
        urgent, others = self._test_set.count_lesions(self._runs(series)[0], rows)
        for key, lesions in {"sensitivity": urgent, "specificity": others}.items():
            found[key] = exact_interval(scores[key].mean, lesions) if lesions > 0 else None
        return {key: bounds for key, bounds in found.items() if bounds}

    def _mean_replicates(self, series: Series, rows: Rows = None) -> Numbers:
        replicates = [self._test_set.replicates(runs, rows) for runs in self._runs(series)]
        return np.asarray(np.mean(replicates, axis=0))

    def _rows_by_site(self, federated: Series) -> dict[str, tuple[int, ...]]:
        site_of = {sample.path: sample.site for arm in federated for sample in arm.samples}
        rows = defaultdict(list)
        for row, sample in enumerate(self._test_set.samples):
            rows[site_of[sample.path]].append(row)
        return {site: tuple(rows[site]) for site in sorted(rows)}

    def _within_sites(
        self, together: Sequence[Series], rows_at: dict[str, tuple[int, ...]]
    ) -> Iterator[WithinSite]:
        for site, rows in rows_at.items():
            for series in together:
                urgent, others = self._test_set.count_lesions(self._runs(series)[0], rows)
                yield WithinSite(
                    site=site,
                    arm=series[0].kind,
                    images=len(rows),
                    urgent_lesions=None if np.isnan(urgent) else round(urgent),
                    other_lesions=None if np.isnan(others) else round(others),
                    figures=self._scores(series, rows),
                    intervals=self._intervals(series, rows),
                )

    def _is_right(self, series: Series) -> Numbers:
        """For each test image, the share of the seeds that got it right."""
        return np.asarray(np.mean([*map(self._test_set.is_right, self._runs(series))], axis=0))

    def _judge(self, first: Series, second: Series, rows: Rows = None) -> Judgement:
        test_set, own = self._test_set, self._test_set.taken(rows)
        one, other = (self._is_right(series)[own] for series in (first, second))
        return judge(test_set.labels[own], test_set.lesions_in(rows), one, other)

    def _joining(self, federated: Series, alone: Series, rows: tuple[int, ...]) -> SiteFindings:
        found = self._judge(federated, alone, rows)
        return SiteFindings(
            site=alone[0].site,
            images=found.images,
            federated=found.first,
            alone=found.second,
            difference=found.difference,
            joining_helped=found.verdict,
        )


def _own_figures(run: RunFolder, arm: Arm) -> dict[str, float | None]:
    """What the run says of itself. A lone site's validation images are not the others'."""
    if arm.kind == "own":
        return dict.fromkeys((VALIDATION, *COSTS))
    result, rounds = run.result(), run.rounds()
    steps = sum(record.steps for record in rounds)
    sent = sum(record.bytes_up_per_site * len(record.sites) for record in rounds)
    return {
        VALIDATION: None if arm.site else rounds[result.best_round].val.balanced_accuracy,
        "best_round": result.best_round,
        "seconds": result.seconds,
        "steps": steps,
        "seconds_per_step": sum(record.train_seconds for record in rounds) / steps
        if steps
        else None,
        "bytes_sent": sent if arm.kind == "federated" else 0,
    }


def _mean_of(lone_sites: list[ArmFindings]) -> ArmFindings:
    figures = {}
    for key in lone_sites[0].figures:
        sites_by_seed = zip(*(site.figures[key].by_seed for site in lone_sites), strict=True)
        figures[key] = Spread.of([Spread.of(sites).mean for sites in sites_by_seed])
    return ArmFindings(arm="alone_mean", site="", runs=[], figures=figures)
