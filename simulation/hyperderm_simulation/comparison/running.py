"""Start a comparison, go on with one, or write its tables and report again."""

from pathlib import Path

from hyperderm.data import Frame, load_dataset
from hyperderm.data.manifest import read_manifest, restore
from hyperderm.data.splits.history import history_of
from hyperderm.data.splits.placement import Purpose
from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder, out_folder
from hyperderm.settings import Settings
from hyperderm.settings.effects import idle_settings, warn_of_idle
from hyperderm.settings.migration import FOLDED
from hyperderm_simulation.comparison.analysis import analyse
from hyperderm_simulation.comparison.arms import Arm, Trial, fingerprint, trials_of
from hyperderm_simulation.comparison.exports import write_tables
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import Commission, ComparisonFolder
from hyperderm_simulation.comparison.page import write_page
from hyperderm_simulation.comparison.plan import Plan
from hyperderm_simulation.comparison.tables import arm_name
from hyperderm_simulation.engines.local import forking
from hyperderm_simulation.preparation import PartitionedData, check_settings
from hyperderm_simulation.runs import resume_run, start_run


def start_comparison(plan: Plan, out: Path | None = None) -> tuple[ComparisonFolder, Findings]:
    """Train whatever `out` does not hold yet."""
    with out_folder(out, "compare") as path:
        folder = ComparisonFolder.for_plan(path, plan)
        return folder, _compare(folder, plan)


def _compare(folder: ComparisonFolder, given: Plan) -> Findings:
    plan = folder.as_stored(given)
    variants = plan.variants()
    forking.preload()
    for variant in variants:
        check_settings(variant.settings)
    earlier = {variant.settings.start_from for variant in variants}
    history = history_of([*sorted(filter(None, earlier)), folder.path if folder.exists() else None])
    frame = Frame.of(variants[0].settings)
    purpose: Purpose = "cross-validation" if plan.cross_validates else "training"
    dataset = load_dataset(
        plan.settings, frame, cores=plan.settings.cores, history=history, purpose=purpose
    )
    trials = trials_of(plan, dataset.samples)
    for trial in trials:
        _require_scorable(plan, trial.federated)
    has_sites = any(sample.site for sample in dataset.samples)
    asked = given.settings.asked_for({*given.settings.model_fields_set, *plan.vary})
    warn_of_idle(asked, [idle_settings(each.settings, has_sites=has_sites) for each in variants])
    data = fingerprint(dataset.taxonomy.paths, [tuple(map(str, each)) for each in dataset.samples])
    commission = Commission(plan=plan, taxonomy=dataset.taxonomy, data_fingerprint=data)
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.locked():
        folder.begin(commission, dataset.samples)
        dataset.history.write(folder.path)
        _train(folder, commission, trials)
        return _conclude(folder, commission, trials)


def resume_comparison(folder: ComparisonFolder) -> Findings:
    """Go on with the last plan, and with the files that the comparison started with."""
    with folder.locked():
        commission = folder.commission()
        trials = trials_of(commission.plan, read_manifest(folder.manifest))
        _train(folder, commission, trials)
        return _conclude(folder, commission, trials)


def report_comparison(folder: ComparisonFolder) -> Findings:
    """From the finished runs alone: this needs no image."""
    with folder.locked():
        commission = folder.commission()
        trials = trials_of(commission.plan, read_manifest(folder.manifest))
        if _unfinished(folder, commission.plan, trials):
            raise InputError(f"the comparison is not finished; go on with: {_resume(folder)}")
        return _conclude(folder, commission, trials)


def _require_scorable(plan: Plan, arm: Arm) -> None:
    trained = {sample.label for sample in arm.samples if sample.split == "train"}
    if len(trained) < 2:
        whose = f", {arm.fold}," if arm.fold else ""
        raise InputError(f"the training images{whose} are all of one class; a classifier needs two")
    if plan.cross_validates:
        return
    splits = {sample.split for sample in arm.samples if sample.label in trained}
    cure = "give it some in the split column, or with --set split_shares=[7,1,2]"
    if "test" not in splits:
        raise InputError(f"a comparison needs test images, and the data has none; {cure}")
    if plan.vary and "val" not in splits:
        raise InputError(f"--vary ranks on validation images, and the data has none; {cure}")


def _unfinished(
    folder: ComparisonFolder, plan: Plan, trials: list[Trial]
) -> dict[str, tuple[str, Arm, int]]:
    """Each run that is still to do, once, by its name: its title, arm and seed."""
    runs: dict[str, tuple[str, Arm, int]] = {}
    for seed in plan.seed_values:
        for trial in trials:
            for arm in trial.arms:
                title = arm_name(arm.kind, arm.site, trial.variant.name)
                title += f", {arm.fold}" * bool(arm.fold)
                runs.setdefault(arm.run_name(seed), (title, arm, seed))
    return {name: run for name, run in runs.items() if not folder.run(name).is_finished()}


def _train(folder: ComparisonFolder, commission: Commission, trials: list[Trial]) -> None:
    runs = _unfinished(folder, commission.plan, trials)
    if runs and (folded := FOLDED.keys() & commission.plan.vary.keys()):
        raise InputError(f"{FOLDED[min(folded)]}, so it cannot be varied; start a new comparison")
    for frame in dict.fromkeys(Frame.of(arm.settings) for _, arm, _ in runs.values()):
        restore(read_manifest(folder.manifest), frame, commission.plan.settings.cores)
    if runs:
        forking.wait_until_ready()  # or the first run's wall time would hold everyone's imports
    history = history_of([folder.path])
    for number, (name, (title, arm, seed)) in enumerate(runs.items(), start=1):
        log.info("Run %d of %d: %s, seed %d.", number, len(runs), title, seed)
        run = folder.run(name)
        try:
            _finish(
                run,
                arm,
                _settings_of(folder, arm, seed),
                PartitionedData(arm.samples, commission.taxonomy, history.moved(arm.samples)),
            )
        except RunError as error:
            raise RunError(
                str(error).replace(f"resume {run.path}", f"resume {folder.path}")
            ) from error
        except KeyboardInterrupt:
            log.warning("Go on with the whole comparison with: %s", _resume(folder))
            raise


def _settings_of(folder: ComparisonFolder, arm: Arm, seed: int) -> Settings:
    earlier = arm.starts_from and folder.run(arm.starts_from.run_name(seed)).path
    return arm.settings.changed(seed=seed, start_from=earlier or arm.settings.start_from)


def _finish(run: RunFolder, arm: Arm, settings: Settings, data: PartitionedData) -> None:
    if run.exists():
        resume_run(run)
    else:
        start_run(settings, run.path, centralized=arm.kind != "federated", data=data)


def _conclude(folder: ComparisonFolder, commission: Commission, trials: list[Trial]) -> Findings:
    findings = analyse(folder, commission, trials)
    write_tables(folder, findings)
    write_page(folder, commission.plan, findings)
    return findings


def _resume(folder: ComparisonFolder) -> str:
    return f"hyperderm resume {folder.path}"
