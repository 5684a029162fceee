"""From a comparison's finished runs to its findings."""

from collections.abc import Iterator, Sequence

import numpy as np

from hyperderm.metrics.scores import Numbers
from hyperderm.progress import advance
from hyperderm.run.folder import RunFolder
from hyperderm_simulation.comparison.arms import Arm, Trial
from hyperderm_simulation.comparison.findings import (
    SCORES,
    VALIDATION,
    ArmFindings,
    Difference,
    Findings,
    SiteFindings,
    Spread,
    VariantFindings,
)
from hyperderm_simulation.comparison.folder import Commission, ComparisonFolder
from hyperderm_simulation.comparison.joining import judge_site, paired
from hyperderm_simulation.comparison.shared_test_set import SharedTestSet


def analyse(folder: ComparisonFolder, commission: Commission, trials: Sequence[Trial]) -> Findings:
    test_set, seeds = (
        SharedTestSet(trials[0].federated.samples, commission.taxonomy),
        commission.plan.seed_values,
    )
    analyst = _Analyst(folder, test_set, seeds)
    variants: list[VariantFindings] = []
    for trial in trials:
        advance("Resampling the test lesions", len(variants), len(trials))
        variants.append(analyst.variant(trial))
    return Findings(
        seeds=seeds,
        test_images=len(test_set.samples),
        test_lesions=len(set(test_set.lesions)),
        variants=sorted(variants, key=lambda each: -(each.mean("federated", VALIDATION) or 0)),
    )


class _Analyst:
    def __init__(self, folder: ComparisonFolder, test_set: SharedTestSet, seeds: list[int]) -> None:
        self._folder, self._test_set, self._seeds = folder, test_set, seeds

    def variant(self, trial: Trial) -> VariantFindings:
        arms = [self._arm(arm) for arm in trial.arms]
        if trial.alone:
            arms.append(_mean_of([each for each in arms if each.arm == "alone"]))
        return VariantFindings(
            name=trial.variant.name,
            arms=arms,
            federated_minus_centralized=(
                self._differences(trial.federated, trial.centralized) if trial.centralized else {}
            ),
            sites=list(self._sites(trial)),
        )

    def _runs(self, arm: Arm) -> list[RunFolder]:
        return [self._folder.run(arm.run_name(seed)) for seed in self._seeds]

    def _arm(self, arm: Arm) -> ArmFindings:
        runs = self._runs(arm)
        by_seed = [self._test_set.mark(run.path).scores | _own_figures(run, arm) for run in runs]
        figures = {key: Spread.of([each[key] for each in by_seed]) for key in by_seed[0]}
        names = [run.path.name for run in runs]
        return ArmFindings(arm=arm.kind, site=arm.site, runs=names, figures=figures)

    def _differences(self, first: Arm, second: Arm) -> dict[str, Difference]:
        """Of the means over seeds. The interval is for the draw of test lesions, not of seeds."""
        gaps = self._mean_replicates(first) - self._mean_replicates(second)
        left, right, differences = self._arm(first).figures, self._arm(second).figures, {}
        for key, replicates in zip(SCORES, gaps.T, strict=True):
            minuend, subtrahend = left[key].mean, right[key].mean
            gap = None if minuend is None or subtrahend is None else minuend - subtrahend
            differences[key] = paired(gap, replicates, self._test_set.lesions)
        return differences

    def _mean_replicates(self, arm: Arm) -> Numbers:
        return np.asarray(
            np.mean([self._test_set.replicates(r.path) for r in self._runs(arm)], axis=0)
        )

    def _share_right(self, arm: Arm) -> Numbers:
        return np.asarray(
            np.mean([self._test_set.mark(r.path).is_right for r in self._runs(arm)], 0)
        )

    def _sites(self, trial: Trial) -> Iterator[SiteFindings]:
        test_set, federated = self._test_set, self._share_right(trial.federated)
        site_of = {sample.path: sample.site for sample in trial.federated.samples}
        sites = np.array([site_of[sample.path] for sample in test_set.samples])
        for arm in trial.alone:
            own = np.flatnonzero(sites == arm.site)
            lesions, alone = [test_set.lesions[row] for row in own], self._share_right(arm)
            yield judge_site(arm.site, test_set.labels[own], lesions, federated[own], alone[own])


def _own_figures(run: RunFolder, arm: Arm) -> dict[str, float | None]:
    """What the run says of itself. A lone site's validation images are not the others'."""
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
