"""The mistakes that the author of a strategy makes, each with its cause."""

from functools import cached_property

import numpy as np
import pytest

from hyperderm.errors import RunError
from hyperderm.settings import Recipe
from hyperderm.strategies import LocalRound, ServerState, Strategy, Updates
from hyperderm.strategies.checks import checked_server_step, checked_upload

ONES = np.ones(3, np.float32)


def strategy_with(**members):
    return type("Mine", (Strategy,), members)(Recipe())


def step(strategy):
    return checked_server_step(strategy, ServerState(ONES, {}), Updates({"delta": ONES}))


def upload(strategy):
    return checked_upload(strategy, LocalRound([], 1, 1, 1, {}, {}), ONES, {"delta": 1})


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (ONES, r"return ServerState\(parameters, kept\)"),
        (ServerState(ONES, None), "kept is a dict"),
        (ServerState(ONES[:1], {}), "3 finite parameters"),
        (ServerState(ONES * np.nan, {}), "by_site needs needs_each_update"),
        (ServerState(ONES, {"weights": ONES}), "not keep 'weights'"),
        (ServerState(ONES, {"by_site": {"east": ONES}}), "'by_site' is neither"),
        (ServerState(ONES, {"count": 1}), "keep 'control' in every round"),
    ],
)
def test_a_bad_server_step(returned, message):
    with pytest.raises(RunError, match=message):
        step(strategy_with(broadcasts=("control",), server_step=lambda *_: returned))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda self, local, delta: delta, "it gave ndarray"),
        (lambda self, local, delta: {"delta": delta[:1]}, r"it gave \{'delta': \(1,\)\}"),
        (lambda self, local, delta: {"delta": delta, "more": delta}, "what upload_bounds names"),
        (lambda self, local, delta: {"delta": local.kept.setdefault("a", delta)}, "site_keeps"),
    ],
)
def test_a_bad_upload(method, message):
    with pytest.raises(RunError, match=message):
        upload(strategy_with(upload=method))


def test_state_that_the_next_round_would_lack_is_refused():
    class Forgetful(Strategy):
        momentum = 0

        def upload(self, local, delta):
            self.residual = delta
            return {"delta": delta}

        def server_step(self, state, updates):
            self.momentum = 0.9 * self.momentum + updates.mean["delta"]
            return ServerState(state.parameters + self.momentum, {})

    with pytest.raises(RunError, match=r"not store self\.momentum.*server_step returns"):
        step(Forgetful(Recipe()))
    with pytest.raises(RunError, match=r"not store self\.residual.*local\.kept"):
        upload(Forgetful(Recipe()))


def test_a_cached_property_is_no_state():
    strategy = strategy_with(
        rate=cached_property(lambda self: 2),
        server_step=lambda self, state, updates: ServerState(self.rate * state.parameters, {}),
    )
    assert step(strategy).parameters.tolist() == [2, 2, 2]
