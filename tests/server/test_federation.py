"""Whole rounds between the real server and real sites."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch

from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import read_model
from hyperderm.wire.packet import Packet
from hyperderm.wire.requests import Score, Train
from hyperderm.wire.schema import Answer
from hyperderm_client.training import site_state
from hyperderm_server.app import open_federation
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.rounds.checkpoint import read_fixed
from hyperderm_server.rounds.flower_strategy import FlowerStrategy
from hyperderm_server.rounds.training_state import TrainingState
from hyperderm_simulation.runtime import OneMachine
from hyperderm_simulation.sites import SimulatedSites
from support import FINETUNE

PLAIN = {"local_epochs": 1, "resample_power": 0, "local_steps": None, "keep_optimizer": False}
PLAIN |= {"lr": 5e-3}  # so few images get a fifteenth of it
LEARNING = FINETUNE | {"local_epochs": 3, "batch_size": 16, "lr": 0.01, "backbone_lr": 0.002}


@pytest.fixture(scope="module")
def fedavg(begin):
    return begin(**PLAIN).train()


def network_of(run):
    settings = run.federation.settings
    taxonomy = run.federation.taxonomy.keep(run.checkpoint.run_state.class_counts)
    network = Network(Backbone(settings.only(Architecture)), taxonomy)
    flat = FlatWeights(network, settings)
    flat.still.write(read_fixed(run.folder.fixed_weights))
    flat.write(run.weights)
    return network, flat


def updates_of(run, number, kind="delta"):
    """Each site's statistics and its own update, as the server could decode them."""
    found = {}
    for site, request, _, answer in run.traffic("train"):
        if (request := Train(**request)).round == number:
            said = request.answer_schema(slice(0, 0), slice(0, 0)).unpack(answer.arrays)
            found[site] = said, request.scales[kind].decode(answer.arrays[kind], said["images"])
    return found


def test_the_average_is_weighted_by_each_sites_share_of_the_data(fedavg):
    sizes, updates = fedavg.checkpoint.run_state.sizes, updates_of(fedavg, 2)
    assert {site: said["images"] for site, (said, _) in updates.items()} == sizes
    assert {s: said["steps"] for s, (said, _) in updates.items()} == {
        site: -(-size // 32) for site, size in sizes.items()
    }
    mean = sum(sizes[site] * change for site, (_, change) in updates.items()) / sum(sizes.values())
    moved = fedavg.weights - fedavg.traffic("train")[-1][2]["weights"]
    np.testing.assert_allclose(moved, mean, atol=1e-6)
    assert [record.saturated for record in fedavg.folder.rounds()] == [0, 0, 0]


def test_on_a_frozen_backbone_every_site_takes_the_same_steps(begin):
    run = begin(rounds=1, local_steps=5).train()
    assert [said["steps"] for said, _ in updates_of(run, 1).values()] == [5] * 4
    assert len(run.weights) == sum(each.numel() for each in network_of(run)[0].head_parameters())
    assert run.folder.rounds()[1].saturated == 0


@pytest.mark.parametrize("best", [0, 1, 3])
def test_the_saved_model_is_the_round_that_validated_clearly_best(begin, best):
    def wrong_in_other_rounds(site, request, answer):
        if request["kind"] != "score" or request["round"] == best:
            return answer
        schema = Score(**request).answer_schema()
        counts = schema.unpack(answer.arrays)
        counts["confusion"] = np.roll(counts["confusion"], 1, axis=1)
        return Packet(answer.header, schema.pack(Answer(counts), 4))

    run = begin(rounds=3, tamper=wrong_in_other_rounds).train()
    validated = {asked["round"]: arrays["weights"] for _, asked, arrays, _ in run.traffic("score")}
    assert run.coordinator.finish().best_round == best
    saved = FlatWeights(read_model(run.folder.model).network, run.federation.settings)
    assert [n for n, each in validated.items() if np.array_equal(each, saved.read())] == [best]


def test_a_new_server_goes_on_training_a_backbone_to_the_same_bits(begin):
    def stop_after_round_one(record):
        if record.round == 1:
            raise KeyboardInterrupt

    run, undisturbed = begin(**FINETUNE), begin(**FINETUNE).train()
    with pytest.raises(KeyboardInterrupt):
        run.coordinator.train(stop_after_round_one)
    shutil.rmtree(run.folder.site_states)
    Coordinator(run.folder, open_federation(run.grid, OneMachine(run.folder, run.grid))).train()
    np.testing.assert_array_equal(run.weights, undisturbed.weights)


def test_rounds_alone_learn(begin):
    run = begin(warm_start=False, freeze_batch_norm=False, frozen_stages=0, rounds=5, **LEARNING)
    first, *_, last = run.train().folder.rounds()
    assert first.val.balanced_accuracy < 0.3
    assert last.val.balanced_accuracy > 0.55


def test_m_of_k_sites_are_drawn_uniformly_by_the_seed(begin):
    run = begin(clients_per_round=2, rounds=3, seed=5).train()
    strategy = FlowerStrategy(run.federation, run.checkpoint.run_state, network_of(run)[1])
    draws = [strategy.draw_sites(number) for number in range(1, 601)]
    assert [record.sites for record in run.folder.rounds()[1:]] == draws[:3]
    pairs = Counter(map(tuple, draws))
    assert len(pairs) == 6
    assert 70 < min(pairs.values()) <= max(pairs.values()) < 130
    assert all(len(record.val_sites) == 4 for record in run.folder.rounds())


@pytest.mark.parametrize("name", ["fedavg", "scaffold"])
def test_flowers_own_loop_can_drive_the_strategy(begin, name):
    """All the state is in the arrays that Flower passes on, so one object can serve twice."""
    run, expected = begin(strategy=name, **PLAIN), begin(strategy=name, **PLAIN).train().checkpoint
    strategy = FlowerStrategy(run.federation, run.checkpoint.run_state, network_of(run)[1])
    start = run.checkpoint.training_state.to_record()
    for _ in range(2):
        result = strategy.start(InOneCall(run.grid), start, num_rounds=2)
        np.testing.assert_equal(TrainingState.from_record(result.arrays), expected.training_state)
    assert result.evaluate_metrics_clientapp[2]["scores/n"] > 0


class InOneCall:
    def __init__(self, grid):
        self.send_and_receive = lambda messages, timeout: grid.pull_messages(
            grid.push_messages(messages)
        )


def test_fedprox_holds_the_sites_near_the_global_model(begin, fedavg):
    assert begin(strategy="fedprox", proximal_mu=1e3, **PLAIN).train().distance_moved < (
        0.7 * fedavg.distance_moved
    )


@pytest.mark.parametrize(("strategy", "server_lr"), [("fedavgm", None), ("fedadam", 0.03)])
def test_server_optimizers_keep_their_state_in_the_checkpoint(begin, fedavg, strategy, server_lr):
    run = begin(strategy=strategy, server_lr=server_lr, **PLAIN).train()
    assert np.linalg.norm(run.weights - fedavg.weights) > 0.1 * fedavg.distance_moved
    assert run.checkpoint.kept and all(map(np.any, run.checkpoint.kept.values()))


def test_fednova_sites_send_their_delta_for_each_step(begin, fedavg):
    run = begin(strategy="fednova", **PLAIN).train()
    for site, (said, normalized) in updates_of(run, 1, "normalized_delta").items():
        steps = said["effective_steps"] / said["images"]
        np.testing.assert_allclose(normalized * steps, updates_of(fedavg, 1)[site][1], atol=2e-5)
    assert np.linalg.norm(run.weights - fedavg.weights) > 0.05 * fedavg.distance_moved


def test_scaffolds_control_is_the_mean_of_the_sites_and_corrects_their_steps(begin):
    at_full_rate = PLAIN | {"directions": 0, "lr": 3e-4}
    run, fedavg = (begin(strategy=each, **at_full_rate).train() for each in ("scaffold", "fedavg"))
    sites, sizes = SimulatedSites(run.folder), run.checkpoint.run_state.sizes
    own = [site_state.SiteState(sites.folder(s) / run.folder.job.name, 2).recall() for s in sizes]
    mean = np.average([each["control"] for each in own], axis=0, weights=list(sizes.values()))
    np.testing.assert_allclose(run.checkpoint.kept["control"], mean, atol=2e-6)
    assert np.abs(mean).max() > 1e-4

    def gap(number):
        return np.abs(updates_of(run, number)["west"][1] - updates_of(fedavg, number)["west"][1])

    assert gap(1).max() < 5e-6  # the controls start at zero; the wire's rounding remains
    assert gap(2).max() > 2e-5


def test_a_centralized_run_keeps_its_optimizer(begin):
    run = begin(centralized=True, **PLAIN).train()
    folder = SimulatedSites(run.folder).folder("all") / run.folder.job.name
    assert [record.sites for record in run.folder.rounds()] == [["all"]] * 3
    assert site_state.SiteState(folder, 2).recall()["optimizer.0.step"] == 2 * 9


def test_sites_are_sent_the_servers_rate_and_a_stalled_run_stops_early(begin):
    frozen = {"lr": 1e-9, "backbone_lr": 0}
    run = begin(schedule="step", decay_rounds=1, early_stop_rounds=2, rounds=9, **frozen).train()
    factors = [request["lr_factor"] for _, request, _, _ in run.traffic("train")]
    assert factors == pytest.approx([1] * 4 + [0.1] * 4)


def test_hcd_and_fixed_prototypes_come_from_the_server(begin):
    hcd = begin(method="hyperbolic_hcd", rounds=1).train()
    learned = network_of(hcd)[0].head.target_distances
    tree = hcd.federation.taxonomy.keep(hcd.checkpoint.run_state.class_counts)
    assert not torch.allclose(learned, torch.tensor(tree.distances()).float(), atol=0.1)

    fixed = begin(method="hyperbolic_fixed", rounds=1, curvature=1)
    before = network_of(fixed)[0].head
    after = network_of(fixed.train())[0].head
    assert torch.equal(before.prototypes, after.prototypes)
    assert not torch.equal(before.weight, after.weight)
    torch.testing.assert_close(after.class_prototypes().distances(), learned, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    "method", ["hyperbolic_flat", "euclidean", "linear", "soft_labels", "multi_branch"]
)
def test_every_head_warm_starts_and_trains(begin, method):
    run = begin(method=method, rounds=1, warm_start_steps=60).train()
    assert run.folder.rounds()[-1].val.balanced_accuracy > 0.6
    assert run.distance_moved > 0


# The two fits are the same for these square pictures.
@pytest.mark.parametrize("change", [{}, {"image_fit": "crop"}, {"warm_start": False}])
def test_a_run_may_start_from_an_earlier_model(begin, finished_run, change):
    best = finished_run.rounds()[finished_run.result().best_round]
    settings = {"start_from": finished_run.path, "rounds": 0, "seed": 9} | change
    again = begin(**settings, distortion_weight=3).train().folder.rounds()[0]
    assert again.val.loss == pytest.approx(best.val.loss, abs=1e-4)


def test_directions_that_neither_a_warm_start_nor_a_model_gives_are_refused(begin, finished_run):
    with pytest.raises(InputError, match="warm_start=true or --set directions=0"):
        begin(start_from=finished_run.path, warm_start=False, method="linear")


@pytest.mark.parametrize(("image_size", "is_bfloat16"), [(16, False), (96, True)])
def test_mixed_precision_trains_like_float32(begin, bfloat16_cpu, image_size, is_bfloat16):
    """At 16 pixels the last maps have one pixel, where bfloat16 gradients go wrong."""
    same = {"image_size": image_size, "rounds": 1, "warm_start": False, "optimizer": "sgd"}
    same |= FINETUNE
    mixed, full = (begin(mixed_precision=each, **same).train() for each in (True, False))
    gap = np.linalg.norm(mixed.weights - full.weights) / full.distance_moved
    assert 1e-3 < gap < 0.1 if is_bfloat16 else gap == 0
