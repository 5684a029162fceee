"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from hyperderm.system.garbage import lasting_imports
from hyperderm_cli.terminal import stderr


def report(
    run: Annotated[Path, Argument(help="A run's or a comparison's folder.", show_default=False)],
) -> None:
    """Write a finished run's or comparison's report again, and a run's model card."""
    from hyperderm.run.folder import RunFolder
    from hyperderm_simulation.comparison.folder import ComparisonFolder

    if (comparison := ComparisonFolder(run)).exists():
        with lasting_imports():
            from hyperderm_cli.comparison_table import show_comparison
            from hyperderm_simulation.comparison.running import report_comparison

        show_comparison(comparison, report_comparison(comparison))
        return
    folder = RunFolder.open(run)
    with lasting_imports():
        from hyperderm.report import write_report

    with folder.locked():
        write_report(folder)
    stderr.print(f"The report is {folder.report}.")
