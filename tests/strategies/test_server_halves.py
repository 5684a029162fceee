"""The strategies' server halves, against Flower's own or against a case worked out on paper."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower

from hyperderm.plugins import STRATEGIES
from hyperderm.settings import Settings
from hyperderm.strategies import ServerState, Updates
from hyperderm.wire.fixed_point import UpdateScale
from hyperderm_client.training.optimizers import effective_steps
from inline import InlineGrid

WEIGHTS = [700, 31, 1, 2500]
SCALE = UpdateScale(bits=16, bound=0.05, total_weight=sum(WEIGHTS))


def server_step(name, state, updates):
    return STRATEGIES[name](Settings()).server_step(state, updates)


def through_the_wire(changes):
    encoded = [SCALE.encode(*site)[0] for site in zip(changes, WEIGHTS, strict=True)]
    return SCALE.decode(sum(encoded), sum(WEIGHTS))


def by_flower(oracle, number, start, changes):
    asked = oracle.configure_train(number, ArrayRecord([start]), ConfigRecord(), InlineGrid(4))
    contents = [
        RecordDict({"a": ArrayRecord([start + change]), "m": MetricRecord({"num-examples": n})})
        for change, n in zip(changes, WEIGHTS, strict=True)
    ]
    replies = [Message(c, reply_to=m) for c, m in zip(contents, asked, strict=True)]
    return oracle.aggregate_train(number, replies)[0].to_numpy_ndarrays()[0]


@pytest.mark.parametrize(
    ("name", "make_oracle", "tolerance"),
    [
        ("fedavg", flower.FedAvg, 1e-5),
        ("fedprox", lambda: flower.FedProx(proximal_mu=0.1), 1e-5),
        ("fedavgm", lambda: flower.FedAvgM(server_momentum=0.9), 3e-5),
        ("fedadam", lambda: flower.FedAdam(eta=0.01, tau=1e-3), 3e-5),
    ],
)
def test_three_rounds_equal_flowers_within_the_wires_rounding(name, make_oracle, tolerance):
    random, oracle = np.random.default_rng(0), make_oracle()
    theirs = random.normal(size=200).astype(np.float32)
    ours = ServerState(theirs.copy(), {})
    for number in (1, 2, 3):
        changes = random.normal(0, 0.01, (4, 200)).astype(np.float32)
        total = Updates({"delta": through_the_wire(changes)}, round=number)
        ours = server_step(name, ours, total)
        theirs = by_flower(oracle, number, theirs, changes)
        np.testing.assert_allclose(ours.parameters, theirs, atol=tolerance, rtol=0)
    assert ours.parameters.dtype == np.float32


def test_fednova_on_paper():
    # Equal sites move by 1 in 1 step and by -3 in 3. FedAvg would end at 9; their steps cancel.
    cancelling = Updates({"normalized_delta": np.float32([(1 / 1 - 3 / 3) / 2])}, effective_steps=2)
    # Shares 1/4 and 3/4 move by 2 in 2 steps and by 18 in 6: 2.5 a step, over 5 steps.
    agreeing = Updates({"normalized_delta": np.float32([2.5])}, effective_steps=5)
    start = ServerState(np.float32([10]), {})
    assert server_step("fednova", start, cancelling).parameters == 10
    assert server_step("fednova", start, agreeing).parameters == 22.5


def test_momentum_makes_steps_count_for_more():
    recipe = Settings(optimizer="sgd", momentum=0.5)
    assert effective_steps(recipe, np.ones(3)) == 1 + 1.5 + 1.75
    assert effective_steps(Settings(), np.array([0.5, 1, 1])) == 2.5


def test_scaffold_on_paper():
    # Half of the sites move by -4 in 2 steps at half the rate, with c = 1: each of their controls
    # changes by -1 + 4 / (2 * 0.5) = 3, and c by half of that.
    means = {"delta": np.float32([-4]), "normalized_delta": np.float32([-2])}
    total = Updates(means, effective_steps=2, share=0.5, lr_factor=0.5)
    state = ServerState(np.float32([10]), {"control": np.float32([1])})
    assert server_step("scaffold", state, total) == ([6], {"control": [2.5]})
