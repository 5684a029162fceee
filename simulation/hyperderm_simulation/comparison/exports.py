"""The findings as JSON, CSV and LaTeX. Names stay text in each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from textwrap import wrap

from hyperderm.metrics.paired import Difference
from hyperderm.report.page import Table
from hyperderm.report.wording import UNDEFINED
from hyperderm.storage.files import write_atomically
from hyperderm.storage.text_files import write_spreadsheet
from hyperderm_simulation.comparison.findings import (
    COSTS,
    SCORES,
    VALIDATION,
    ArmFindings,
    Findings,
    WithinSite,
)
from hyperderm_simulation.comparison.folder import ComparisonFolder
from hyperderm_simulation.comparison.tables import all_tables

Record = dict[str, str | float | None]

_FIGURES = (*SCORES, VALIDATION, *COSTS)
_BOUNDS = tuple(f"{key}_{end}" for key in SCORES for end in ("low", "high"))
_ARM_COLUMNS = (
    *("variant", "rank", "arm", "site", "seeds", *_FIGURES),
    *(f"{key}_sd" for key in _FIGURES),
    *_BOUNDS,
)
_WITHIN_COLUMNS = (
    "variant",
    "arm",
    "site",
    "images",
    "urgent_lesions",
    *SCORES,
    *_BOUNDS,
    "other_lesions",
)
_SITE_COLUMNS = (
    *("variant", "site", "images", "alone", "federated"),
    *("difference", "difference_low", "difference_high", "joining_helped"),
)
_OWN_COLUMNS = (
    *("variant", "site", "images", "own", "against", "other"),
    *("difference", "difference_low", "difference_high", "own_is_better"),
)
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, the `\\` before would take them
    | {"±": r"$\pm$", UNDEFINED: "--"}
)


def write_tables(folder: ComparisonFolder, findings: Findings) -> None:
    write_atomically(folder.json, findings.model_dump_json(indent=2) + "\n")
    _write_csv(folder.csv, _ARM_COLUMNS, _arm_records(findings))
    _write_csv(folder.sites_csv, _SITE_COLUMNS, _site_records(findings))
    _write_csv(folder.within_sites_csv, _WITHIN_COLUMNS, _within_records(findings))
    _write_csv(folder.own_models_csv, _OWN_COLUMNS, _own_records(findings))
    write_atomically(folder.latex, "\n".join(map(to_latex, all_tables(findings))))


def to_latex(table: Table) -> str:
    """A `table` that needs no package."""

    headings = (
        r"\\".join(map(_escaped, wrap(heading, 12, break_long_words=False)))
        for heading in table.headings
    )
    rows = [[rf"\shortstack[r]{{{heading}}}" for heading in headings]]
    for row in table.rows:
        rows.append([_escaped(row.name), *(_escaped(cell.text) for cell in row.cells)])
        details = (each.splitlines() for each in (row.detail, *(cell.detail for cell in row.cells)))
        for line in zip_longest(*details, fillvalue=""):
            rows.append([rf"{{\tiny {_escaped(detail)}}}" for detail in line])
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        r"\begin{table}\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_escaped(table.title)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return text.translate(_LATEX)


def _arm_records(findings: Findings) -> Iterator[Record]:
    for rank, variant in enumerate(findings.variants, start=1):
        shared: Record = {"variant": variant.name, "rank": rank, "seeds": len(findings.seeds)}
        for arm in variant.arms:
            spreads: Record = {f"{key}_sd": spread.sd for key, spread in arm.figures.items()}
            yield {**shared, "arm": arm.arm, "site": arm.site, **_estimates(arm), **spreads}
        for name in ("federated_minus_centralized", "federated_minus_best"):
            if gaps := getattr(variant, name):
                yield {**shared, "arm": name, **_flattened(gaps)}


def _within_records(findings: Findings) -> Iterator[Record]:
    for variant in findings.variants:
        for each in variant.within_sites:
            yield {"variant": variant.name, **each.model_dump(), **_estimates(each)}


def _estimates(found: ArmFindings | WithinSite) -> Record:
    means = {key: spread.mean for key, spread in found.figures.items()}
    return _flattened(
        {k: Difference(value=v, interval=found.intervals.get(k)) for k, v in means.items()}
    )


def _site_records(findings: Findings) -> Iterator[Record]:
    for variant in findings.variants:
        for site in variant.sites:
            gap = _flattened({"difference": site.difference})
            yield {"variant": variant.name, **site.model_dump(), **gap}


def _own_records(findings: Findings) -> Iterator[Record]:
    for variant in findings.variants:
        for site in variant.own_models:
            for arm in ("alone", "fine_tuned", "federated"):
                if gain := getattr(site, arm):
                    yield {
                        "variant": variant.name,
                        "site": site.site,
                        "images": gain.images,
                        "own": gain.first,
                        "against": arm,
                        "other": gain.second,
                        **_flattened({"difference": gain.difference}),
                        "own_is_better": gain.verdict,
                    }


def _flattened(differences: Mapping[str, Difference]) -> Record:
    record: Record = {}
    for key, difference in differences.items():
        low, high = difference.interval or (None, None)
        record |= {key: difference.value, f"{key}_low": low, f"{key}_high": high}
    return record


def _write_csv(path: Path, columns: Sequence[str], records: Iterable[Record]) -> None:
    write_spreadsheet(path, columns, (map(record.get, columns) for record in records))
