"""A strategy's last call in a round, on each side, held to its interface. Anyone may write one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from hyperderm.errors import RunError
from hyperderm.strategies.base import LocalRound, ServerState, Strategy, Updates, Vector

_CHECKPOINTS_OWN = ("weights", "best_weights")


def checked_upload(
    strategy: Strategy, local: LocalRound, delta: Vector, declared: Mapping[str, object]
) -> dict[str, Vector]:
    """`declared` has the names that the server expects."""
    with _keeping_nothing_in(strategy, "local.kept"):
        uploads = strategy.upload(local, delta)
    if _shapes(uploads) != dict.fromkeys(declared, delta.shape):
        raise _fault(
            strategy,
            f"upload a dict of what upload_bounds names, {list(declared)}, each of shape "
            f"{delta.shape}; it gave {_shapes(uploads)}",
        )
    if local.kept.keys() != {*strategy.site_keeps}:
        raise _fault(strategy, f"keep only {list(strategy.site_keeps)}, which site_keeps names")
    return uploads


def checked_server_step(strategy: Strategy, state: ServerState, updates: Updates) -> ServerState:
    with _keeping_nothing_in(strategy, "the kept that server_step returns"):
        after = strategy.server_step(state, updates)
    if not (isinstance(after, tuple) and isinstance(after[-1], Mapping)):
        raise _fault(strategy, "return ServerState(parameters, kept), where kept is a dict")
    parameters, kept = after
    if np.shape(parameters) != state.parameters.shape or not np.isfinite(parameters).all():
        hint = "" if strategy.needs_each_update else " (by_site needs needs_each_update = True)"
        raise _fault(
            strategy,
            f"return {len(state.parameters)} finite parameters, and did not in round "
            f"{updates.round}; mend its server_step{hint}",
        )
    for name, each in kept.items():
        if name in _CHECKPOINTS_OWN:
            raise _fault(strategy, f"not keep '{name}'; rename it")
        if np.asarray(each).dtype.kind not in "biuf":
            raise _fault(strategy, f"keep only numbers and arrays of them, and '{name}' is neither")
    if missing := {*strategy.broadcasts} - kept.keys():  # the sites would be sent zeros
        raise _fault(strategy, f"keep '{min(missing)}' in every round, as broadcasts names it")
    return ServerState(parameters, kept)


@contextmanager
def _keeping_nothing_in(strategy: Strategy, place: str) -> Iterator[None]:
    """Flower's strategies keep a momentum in `self`. Here it would silently restart each round."""
    before = dict(vars(strategy))
    yield
    for name, each in vars(strategy).items():
        is_cache = isinstance(getattr(type(strategy), name, None), cached_property)
        if each is not before.get(name) and not is_cache:
            raise _fault(
                strategy, f"not store self.{name}, as each round has a new object; use {place}"
            )


def _shapes(uploads: object) -> object:
    if isinstance(uploads, Mapping):
        return {name: np.shape(each) for name, each in uploads.items()}
    return type(uploads).__name__


def _fault(strategy: Strategy, duty: str) -> RunError:
    return RunError(f"the strategy {strategy.recipe.strategy} must {duty}")
