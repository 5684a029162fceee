"""`compare`."""

from typing import Annotated

from typer import Option

from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options


def compare(
    data: options.Data = None,
    out: options.Out = None,
    taxonomy: options.Taxonomy = None,
    seed: options.Seed = None,
    rounds: options.Rounds = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat every run, on the same split.")] = 1,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,C", help="Compare a setting's values; may be repeated."),
    ] = None,
    centralized: Annotated[bool, Option(help="Train on all the data in one place.")] = True,
    alone: Annotated[bool, Option(help="Train each site on its own.")] = True,
    fine_tuned: Annotated[
        bool, Option(help="With --alone, also fine-tune the federated model at each site.")
    ] = True,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Cross-validate by patient or lesion: test each image once."),
    ] = None,
    leave_site_out: Annotated[
        bool, Option("--leave-site-out", help="Test each site on models that never saw it.")
    ] = False,
) -> None:
    """Train centralized, federated and each site alone, and compare them in one report.

    Given the same --out again, it keeps the finished runs and goes on.
    """
    from hyperderm.settings import load_settings
    from hyperderm_simulation.comparison.plan import make_plan, parse_vary
    from hyperderm_simulation.engines.local.forking import preload

    flags = {"data": data, "taxonomy": taxonomy, "seed": seed, "rounds": rounds}
    settings = load_settings(config, overrides or (), **flags)
    varied = map(parse_vary, vary or ())
    plan = make_plan(
        settings,
        varied,
        seeds,
        centralized=centralized,
        alone=alone,
        fine_tuned=fine_tuned,
        folds=folds,
        leave_site_out=leave_site_out,
    )
    preload()
    with lasting_imports():
        from hyperderm_cli.comparison_table import show_comparison
        from hyperderm_simulation.comparison.running import start_comparison

    show_comparison(*start_comparison(plan, out))
