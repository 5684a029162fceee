"""Whole runs with masking on: the same bits, and a finished model after any one fault."""

import shutil
from collections import defaultdict
from types import SimpleNamespace

import pytest

from hyperderm.errors import InputError, RunError
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Machine
from hyperderm.wire.faults import Fault
from hyperderm_client.loading import Loader
from hyperderm_client.policy import Policy
from hyperderm_client.site import Site
from hyperderm_server.app import open_federation
from hyperderm_server.coordinator import Coordinator
from hyperderm_simulation.preparation import partition_data
from hyperderm_simulation.runs import start_run
from secure_aggregation.rig import Killed, Wires
from support import FINETUNE, tiny

QUICK = {"masking": True, "rounds": 1, "warm_start_steps": 2, "cores": 1}


@pytest.fixture(scope="module")
def data(synthetic_table):
    return partition_data(tiny(data=synthetic_table))


class Clinics(Wires):
    """Real sites, whose ledgers outlive a run as in a real federation."""

    def __init__(self, folder, data, policy=None, every=6):
        self._folder, self._taxonomy, held = folder, data.taxonomy, defaultdict(list)
        for sample in data.samples[::every]:
            held[sample.site].append(sample)
        samples = dict(zip("abcd", held.values(), strict=True))
        machine, policy = Machine(device="cpu"), policy or Policy()

        self.fixed_folders = {}  # a site that does not share the one must build its own network

        def open_site(name):
            loader = Loader(folder / self.fixed_folders.get(name, "fixed"), machine)
            return Site(name, lambda *_: samples[name], folder / name, loader, policy=policy)

        super().__init__(samples, open_site)

    def run(self, name="run", **changes):
        """Start the run, or resume it."""
        run = RunFolder(self._folder / name)
        if not run.exists():
            with run.creating(tiny(**QUICK | changes), self._taxonomy, "deployment"):
                pass
        runtime = SimpleNamespace(run=run, roster=self.roster, one_machine=False, poll_s=0)
        coordinator = Coordinator(run, open_federation(self, runtime))
        coordinator.train(lambda record: None)
        result = coordinator.finish()
        return SimpleNamespace(model=run.model.read_bytes(), rounds=run.rounds(), result=result)

    def kill_server(self, site, step, when):
        def tamper(sent):
            if sent[:2] == (site, step) and when(sent.request):
                self.tamper = lambda sent: None
                raise Killed

        self.tamper = tamper
        with pytest.raises(Killed):
            self.run()


def during(kind, number=None, split=None):
    return lambda r: (r.get("kind"), r.get("round"), r.get("split")) == (kind, number, split)


SURVEY, TRAINING, VALIDATION = during("survey"), during("train", 1), during("score", 1, "val")
SCATTER = during("scatter", 0)


@pytest.fixture
def clinics(tmp_path, data):
    return Clinics(tmp_path, data)


@pytest.fixture(scope="module")
def unmasked(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("unmasked")
    return Clinics(folder, data, Policy(allow_unmasked=True)).run(masking=False)


def test_a_masked_simulation_gives_the_same_bits_for_about_the_same_bytes(
    finished_run, synthetic_table, tmp_path
):
    run = start_run(tiny(data=synthetic_table, masking=True), tmp_path / "run")
    assert run.model.read_bytes() == finished_run.model.read_bytes()
    for masked, plain in zip(run.rounds(), finished_run.rounds(), strict=True):
        assert 0 < masked.bytes_up_per_site - plain.bytes_up_per_site < 6000
    assert not list(run.path.glob(".*.safetensors"))


@pytest.mark.parametrize("changes", [{"clients": 2}, {"clients_per_round": 2}])
def test_fewer_than_three_sites_are_refused_before_any_work(synthetic_table, tmp_path, changes):
    settings = tiny(data=synthetic_table, masking=True, partition="equal", **changes)
    with pytest.raises(InputError, match=r"masking needs .*3"):
        start_run(settings, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_drawn_round_is_two_trips_and_gives_the_same_bits(tmp_path, data):
    clinics = Clinics(tmp_path, data, Policy(allow_unmasked=True))
    masked = clinics.run(clients_per_round=3, rounds=2)
    assert set(clinics.trips[2::2]) == {"mask"}
    assert set(clinics.trips[3::2]) == {"unmask"}
    plain = clinics.run("plain", clients_per_round=3, rounds=2, masking=False)
    assert masked.model == plain.model


def test_a_masked_run_that_trains_its_backbone_gives_the_same_bits(tmp_path, data):
    clinics = Clinics(tmp_path, data, Policy(allow_unmasked=True))
    masked, plain = (clinics.run(f"{each}", masking=each, **FINETUNE) for each in (True, False))
    assert masked.rounds[1].val == plain.rounds[1].val != masked.rounds[0].val
    assert masked.model == plain.model


def test_a_site_may_miss_the_scatter_and_then_stands_by_in_the_next_runs(clinics):
    clinics.lose("d", "mask", SCATTER)
    first, second = clinics.run("first"), clinics.run("second")
    assert first.rounds[1].sites == second.rounds[1].sites == list("abcd")
    assert first.model == second.model


def test_no_scatter_goes_to_a_smaller_group_than_an_earlier_one(clinics, unmasked):
    clinics.run("first", rounds=0)
    clinics.lose("d", "mask", SCATTER)
    with pytest.raises(RunError, match="sum over a, b, c, d, and give them to no other"):
        clinics.run("second")
    assert clinics.run("second").model == unmasked.model


def test_a_site_that_lost_its_fixed_weights_is_sent_them_again(clinics, tmp_path):
    def wipe(sent):
        if sent[:2] == ("b", "unmask") and during("score", 0, "val")(sent.request):
            shutil.rmtree(tmp_path / "own")

    clinics.tamper, clinics.fixed_folders = wipe, {"b": "own"}
    _, first, second = clinics.run(rounds=2).rounds
    assert first.left_out == {"b": Fault.NO_WEIGHTS.explanation}
    assert sorted(first.val_sites) == second.sites == list("abcd")

    def sent_to(site):
        asked = [sent for sent in clinics.sent if sent.site == site]
        return [
            (sent.request["kind"], sent.request.get("round"), name)
            for sent in asked
            for name in sorted({"backbone", "constants"} & sent.asked.arrays.keys())
        ]

    assert sent_to("a") == [("survey", None, "backbone"), ("score", 0, "constants")]
    assert sent_to("b") == [*sent_to("a"), ("score", 1, "backbone"), ("score", 1, "constants")]


@pytest.mark.parametrize(
    ("site", "step", "when"),
    [
        ("b", "mask", SURVEY),
        ("b", "unmask", SURVEY),
        ("b", "unmask", SCATTER),
        ("d", "unmask", VALIDATION),
    ],
)
def test_a_resumed_server_gives_the_same_bits(clinics, unmasked, site, step, when):
    clinics.kill_server(site, step, when)
    assert clinics.run().model == unmasked.model


@pytest.mark.parametrize(
    ("site", "step", "when"),
    [
        ("d", "mask", SURVEY),
        ("d", "unmask", SURVEY),
        ("d", "mask", SCATTER),
        ("d", "unmask", SCATTER),
        ("d", "unmask", during("score", 0, "val")),
        ("a", "unmask", TRAINING),
        ("d", "unmask", VALIDATION),
    ],
)
def test_a_resumed_server_finishes_without_a_site_that_it_had(clinics, site, step, when):
    clinics.kill_server(site, step, when)
    clinics.offline = {"d"}
    done = clinics.run()
    assert done.rounds[1].sites == list("abc")
    assert done.result.test.n


def test_a_resumed_server_takes_back_a_site_that_it_had_lost(clinics):
    clinics.offline = {"d"}
    clinics.kill_server("c", "unmask", during("score", 0, "val"))
    clinics.offline = set()
    assert clinics.run().rounds[1].sites == list("abcd")


def test_a_second_run_gives_the_same_bits_and_a_third_survives_a_lost_site(clinics, unmasked):
    assert clinics.run("first").model == clinics.run("second").model == unmasked.model
    clinics.lose("d", "mask", VALIDATION, for_good=True)
    done = clinics.run("third", rounds=2)
    assert done.rounds[1].val.balanced_accuracy is None
    assert done.rounds[2].sites == sorted(done.rounds[2].val_sites) == list("abc")
    assert done.result.best_round != 1


def test_a_second_run_finishes_though_its_last_sums_are_forgone(tmp_path, data):
    clinics = Clinics(tmp_path, data, every=1)
    assert clinics.run("first", rounds=0).result.test.n
    clinics.lose("d", "mask", lambda request: request["kind"] == "fit_referral", for_good=True)
    result = clinics.run("second", rounds=0).result
    assert clinics.offline == {"d"}
    assert result.test.accuracy is None
    assert result.left_out.keys() == set("abcd")


def test_a_site_cut_off_for_a_round_is_in_the_next(clinics):
    clinics.lose("b", "mask", TRAINING)
    _, first, second = clinics.run(rounds=2).rounds
    assert (first.sites, second.sites) == (list("acd"), list("abcd"))


def test_a_draw_of_three_that_loses_a_site_costs_one_round(clinics):
    clinics.lose("a", "mask", lambda request: request["kind"] == "train", for_good=True)
    run = clinics.run(clients_per_round=3, rounds=4)
    drawn = [record.sites for record in run.rounds[1:]]
    assert sorted(drawn) == [[], *[list("bcd")] * 3]
