"""From probabilities to advice: whether to refer, what to consider, and how deep to answer."""

from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration.parameters import Calibration, Rows
from hyperderm.metrics.scores import Numbers
from hyperderm.progress import log
from hyperderm.taxonomy import Taxonomy

if TYPE_CHECKING:
    from torch import Tensor

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_NEVER = -1.0  # below every threshold


class Adviser:
    """Nodes are known by their positions in `taxonomy.nodes`; the root's is 0."""

    def __init__(self, calibration: Calibration, taxonomy: Taxonomy) -> None:
        self.calibration, self.taxonomy = calibration, taxonomy
        position = {node: number for number, node in enumerate(taxonomy.nodes)}
        self.depths = np.array([len(node) for node in taxonomy.nodes])
        rungs = range(self.depths.max() + 1)
        # For each class, the nodes from its leaf up to the root, which repeats to fill the row.
        self._ladders = np.array(
            [[position[p[: max(0, len(p) - up)]] for up in rungs] for p in taxonomy.paths]
        )
        self.leaves: Indices = self._ladders[:, 0]
        self.holds = np.zeros((len(position), len(taxonomy.classes)), dtype=bool)
        """Whether each node has each class at or below it."""
        np.put_along_axis(self.holds, self._ladders.T, True, axis=0)
        branches = [position[node] for node in taxonomy.urgent_nodes(calibration.urgent_branch)]
        self.urgent: Flags = np.asarray(self.holds[branches].any(axis=0))
        self._reassuring = ~np.asarray((self.holds & self.urgent).any(axis=1))

    @property
    def has_urgent_branch(self) -> bool:
        """Whether some classes are urgent and some are not."""
        return bool(self.urgent.any() and not self.urgent.all())

    def warn_of_lacks(self, *, referral: bool = True) -> None:
        for lack in self.lacks(referral=referral):
            log.warning("%s", lack)

    def lacks(self, *, referral: bool = True, node: bool = True) -> list[str]:
        """What the model cannot give, and why."""
        calibration, branch, said = self.calibration, self.calibration.urgent_branch, []
        if not calibration.ood_threshold:
            said.append(
                "Validation had too few lesions to calibrate the probabilities, or to warn of "
                "pictures unlike the training data."
            )
        if referral and not self.has_urgent_branch:
            said.append(
                f"No referral flag: the model's tree has no branch {branch!r} with classes both "
                "inside and outside it. The setting urgent_branch names the branch."
            )
        elif referral and not calibration.referral:
            said.append(f"No referral flag: validation had too few {branch} lesions to set one.")
        if node and not calibration.node:
            said.append("No node of the tree is given: validation had too few lesions.")
        return said

    def urgency(self, probabilities: Rows) -> Rows:
        total: Rows = probabilities[:, np.flatnonzero(self.urgent).tolist()].sum(1)
        return total.clip(max=1)

    @overload
    def refer(self, probabilities: Numbers) -> Flags: ...
    @overload
    def refer(self, probabilities: "Tensor") -> "Tensor": ...
    def refer(self, probabilities: Any) -> Any:
        """With no threshold, nothing is referred."""
        referral = self.calibration.referral
        return self.urgency(probabilities) >= (referral.value if referral else np.inf)

    def longest_differential(self, top: int) -> int:
        return min(top + 1 + bool(self.calibration.referral), len(self.urgent))

    def differentials(
        self, probabilities: Numbers, decided: Indices, referred: Flags, top: int
    ) -> list[Indices]:
        """The `top` likeliest classes, the `decided` one, and a referral's likeliest urgent one."""
        ranked = np.argsort(-probabilities, axis=1, kind="stable")
        places = np.arange(ranked.shape[1])
        is_first_urgent = places == self.urgent[ranked].argmax(axis=1, keepdims=True)
        kept = (places < top) | (ranked == decided[:, None]) | (is_first_urgent & referred[:, None])
        return [row[keep] for row, keep in zip(ranked, kept, strict=True)]

    def nodes(
        self, probabilities: Numbers, decided: Indices, in_clinic: Numbers | None = None
    ) -> Indices:
        """Climb from the likeliest class to a node that holds `decided` and is probable enough.

        Probabilities for a clinic's own frequencies can only send the answer higher. With no
        threshold, every answer is the root.
        """
        ladders, support = self._climb(probabilities, decided)
        if in_clinic is not None:
            support = np.minimum(support, self._probability_of(ladders, in_clinic))
        needed = self.calibration.node.value if self.calibration.node else np.inf
        first = ((support >= needed) | (ladders == 0)).argmax(axis=1)
        return np.asarray(ladders[np.arange(len(ladders)), first])

    def wrong_support(self, probabilities: Numbers, decided: Indices, labels: Indices) -> Numbers:
        """The conformal score: an image's node misses the truth at any threshold up to this."""
        ladders, support = self._climb(probabilities, decided)
        is_right = self.holds[ladders, labels[:, None]]
        return np.asarray(np.where(is_right, _NEVER, support).max(axis=1))

    def _climb(self, probabilities: Numbers, decided: Indices) -> tuple[Indices, Numbers]:
        ladders = self._ladders[probabilities.argmax(axis=1)]
        barred = self.refer(probabilities)[:, None] & self._reassuring[ladders]
        barred |= ~self.holds[ladders, decided[:, None]]
        return ladders, np.where(barred, _NEVER, self._probability_of(ladders, probabilities))

    def _probability_of(self, nodes: Indices, probabilities: Numbers) -> Numbers:
        return np.take_along_axis(probabilities @ self.holds.T, nodes, axis=1)
