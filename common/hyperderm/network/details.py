"""What a patient's age, sex and body site add to the logits.

By Bayes' rule each detail adds log p(detail | class) - log p(detail). One that is missing adds
nothing, which is that rule's average over the population. So the picture's own logits are learned
as if there were no details, and no sum that a site sends ties a detail to a picture's features.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hyperderm.data.details import BODY_SITES, SEXES, Details
from hyperderm.settings.schema import Detail

MISSING = -1
CODES: dict[Detail, Sequence[str]] = {"sex": SEXES, "body_site": BODY_SITES}
"""These are given as positions. An age is given in years."""

_FIELDS: tuple[Detail, ...] = ("age", "sex", "body_site")
_AGES = range(10, 91, 20)
_BINS = {"age": _AGES, "sex": range(len(SEXES)), "body_site": range(len(BODY_SITES))}
_PRIOR_IMAGES = 20  # A class with fewer than these stays near the population.
_WEIGHT = 0.5  # The picture already shows much of the age and the body site.


def as_numbers(details: Sequence[Details], device: torch.device | None = None) -> Tensor:
    """N x 3: age, sex and body site."""

    def number(name: Detail, value: str | float | None) -> float:
        if value is None:
            return MISSING
        return CODES[name].index(value) if isinstance(value, str) else value

    rows = [[number(name, getattr(each, name)) for name in _FIELDS] for each in details]
    return torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, len(_FIELDS))


def from_columns(columns: dict[Detail, Tensor]) -> Tensor:
    """As `as_numbers`, from the numbers of at least one detail."""
    missing = torch.full_like(next(iter(columns.values())), MISSING, dtype=torch.float32)
    return torch.stack([columns.get(name, missing).float() for name in _FIELDS], dim=1)


def bin_count(names: Sequence[Detail]) -> int:
    return sum(len(_BINS[name]) for name in names)


def in_bins(numbers: Tensor, names: Sequence[Detail]) -> Tensor:
    """N x bins. A detail's bins sum to 1, or to 0 if it is missing. An age is shared by two."""
    parts = []
    for name in names:
        bins, values = _BINS[name], numbers[:, _FIELDS.index(name), None]
        centres = torch.tensor(bins, device=numbers.device)
        within = values.clamp(bins[0], bins[-1]) if name == "age" else values
        shares = (1 - (within - centres).abs() / bins.step).clamp_min(0)
        parts.append(torch.where(values >= 0, shares, 0))  # NaN is missing too.
    return torch.cat(parts, dim=1) if parts else numbers[:, :0]


def class_counts_in_bins(
    details: Sequence[Details], labels: NDArray[np.intp], classes: int, names: Sequence[Detail]
) -> NDArray[np.float64]:
    """Classes x bins. They add up over sites."""
    bins = in_bins(as_numbers(details).double(), names)
    return np.asarray(np.eye(classes)[labels].T @ bins.numpy())


class DetailEvidence(nn.Module):
    log_ratios: Tensor
    """Bins x classes."""

    def __init__(self, names: Sequence[Detail], classes: int) -> None:
        super().__init__()
        self.names = names
        self.register_buffer("log_ratios", torch.zeros(bin_count(names), classes))

    def forward(self, numbers: Tensor) -> Tensor:
        return in_bins(numbers, self.names) @ self.log_ratios

    def fit(self, counts: NDArray[np.float64]) -> list[Detail]:
        """From the sum of `class_counts_in_bins`. Returns the details that no image had."""
        parts = torch.from_numpy(counts).split([len(_BINS[name]) for name in self.names], dim=1)
        self.log_ratios.copy_(_WEIGHT * torch.cat([_log_ratios(part) for part in parts], dim=1).T)
        return [name for name, part in zip(self.names, parts, strict=True) if not part.any()]


def _log_ratios(counts: Tensor) -> Tensor:
    """A bin that holds few images says little, and one that holds none says nothing."""
    in_class, in_bin = counts.sum(1, keepdim=True), counts.sum(0)
    expected = in_class * in_bin / in_bin.sum().clamp_min(1)
    prior = (_PRIOR_IMAGES * in_bin / in_bin.sum().clamp_min(1)).clamp_min(1)
    return ((counts + prior) / (expected + prior)).log()
