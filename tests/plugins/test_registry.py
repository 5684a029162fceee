"""Names, entry points, and the settings that a plug-in brings."""

import pickle
import threading

import pytest
import torch
from pydantic import Field

from hyperderm.errors import InputError
from hyperderm.network.heads import Head
from hyperderm.plugins import HEADS, STRATEGIES, PluginSettings, pack, plugin_values
from hyperderm.settings import Architecture, Recipe, load_settings
from hyperderm.settings.loading import to_yaml
from hyperderm.strategies import Strategy
from hyperderm.strategies.fedprox import FedProx
from hyperderm_simulation.comparison.plan import make_plan
from prediction.models import TREE


class Trimmed(Strategy):
    class Settings(PluginSettings):
        trim: float = Field(0.1, ge=0, lt=0.5)
        window: tuple[int, int] = (1, 2)


@pytest.fixture
def trimmed():
    STRATEGIES.register("trimmed")(Trimmed)


def test_its_settings_are_given_and_saved_like_any_other(trimmed, tmp_path):
    (file := tmp_path / "mine.yaml").write_text("Strategy: Trimmed\nTrim: 2e-1\n")
    settings = load_settings(file, ["window=[3, 4]"])
    assert Trimmed.Settings.of(settings) == Trimmed.Settings(trim=0.2, window=(3, 4))
    assert load_settings(file, trim=0.3).trim == 0.3
    assert Trimmed.Settings.of(load_settings(file, ["trim=null"])).trim == 0.1
    file.write_text(to_yaml(settings))
    assert load_settings(file) == settings


def test_sites_get_all_its_settings_and_a_model_file_gets_none_of_a_strategys(trimmed):
    settings = load_settings(strategy="trimmed", proximal_mu=1)
    assert (settings.only(Recipe).trim, settings.only(Recipe).window) == (0.1, [1, 2])
    assert not hasattr(settings.only(Recipe), "proximal_mu")
    assert not hasattr(settings.only(Architecture), "trim")


def test_a_setting_outlasts_the_choice_of_another_plugin_so_that_both_can_be_varied(trimmed):
    vary = [("strategy", ["fedavg", "trimmed"]), ("window", ["[5, 6]", "[7, 8]"])]
    last = make_plan(load_settings(trim=0.4), vary).variants()[-1]
    assert last.name == "strategy=trimmed, window=7x8"
    assert Trimmed.Settings.of(last.settings) == Trimmed.Settings(trim=0.4, window=(7, 8))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trim=0.5", "setting trim is '0.5': input should be less than 0.5"),
        ("trim=nan", "finite"),
        ("trimm=0.1", "unknown setting 'trimm'; did you mean 'trim'"),
        ("strategy=trimed", "no strategy named 'trimed' .* did you mean 'trimmed'"),
        ("strategy=os.system", "no strategy named 'os.system'"),
    ],
)
def test_a_bad_value_gets_its_cause(trimmed, override, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, [override])


def declaring(parent=Strategy, **fields):
    annotations = dict.fromkeys(fields, float)
    own = type("Settings", (PluginSettings,), {"__annotations__": annotations, **fields})
    return type("Mine", (parent,), {"Settings": own, "__module__": __name__})


@pytest.mark.parametrize(
    ("name", "plugin", "message"),
    [
        ("fedavg", Trimmed, "built-in strategy; choose another name"),
        ("My Idea", Trimmed, "lower case"),
        ("mine", declaring(lr=1), "'lr' needs a lower-case name of its own"),
        ("mine", declaring(pace=Field()), "'pace' needs a default"),
        ("mine", type("Mine", (Strategy,), {"Settings": dict}), "subclass of PluginSettings"),
        ("mine", type("Mine", (), {}), "subclass of Strategy"),
        ("mine", lambda recipe: Strategy(recipe), "must be a class"),
        (Trimmed, None, "give the strategy a name"),
    ],
)
def test_a_plugin_that_could_not_work_is_refused_at_once(name, plugin, message):
    with pytest.raises(InputError, match=message):
        STRATEGIES.register(name)(plugin)


def test_a_notebook_may_register_a_name_again(trimmed):
    STRATEGIES.register("trimmed")(again := declaring(trim=0.3))
    assert STRATEGIES["trimmed"] is again


def test_a_subclass_has_its_parents_settings_too():
    STRATEGIES.register("mine")(declaring(FedProx, pace=2))
    recipe = load_settings(strategy="mine", proximal_mu=3).only(Recipe)
    assert (recipe.proximal_mu, recipe.pace) == (3, 2)


def test_two_chosen_plugins_cannot_share_a_key(trimmed):
    HEADS.register("mine")(declaring(HEADS["linear"], trim=0))
    with pytest.raises(InputError, match="both have the setting trim"):
        plugin_values(load_settings(strategy="trimmed", method="mine"))


def test_what_cannot_reach_the_site_processes_is_refused():
    STRATEGIES.register("mine")(type("Mine", (Strategy,), {"lock": threading.Lock()}))
    with pytest.raises(InputError, match="cannot be sent to the site processes"):
        pack(load_settings(strategy="mine"))


def test_a_class_that_names_one_of_torchs_odd_modules_reaches_the_site_processes():
    @HEADS.register("mine")
    class Mine(Head):
        def forward(self, features):
            return torch.ones(len(self.taxonomy.classes)), torch.backends.cudnn.enabled

    (_, _, copy), *_ = pickle.loads(pack(load_settings(method="mine")))
    assert len(copy(1, None, TREE)(None)[0]) == len(TREE.classes)


def test_a_broken_package_stops_only_those_who_choose_it(tmp_path, monkeypatch):
    (package := tmp_path / "broken-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[hyperderm.strategies]\nbroken = nowhere:Rule\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(
        vars(STRATEGIES), "_installed", type(STRATEGIES)._installed.func(STRATEGIES)
    )
    with pytest.raises(InputError, match="'broken' cannot be loaded from nowhere:Rule"):
        load_settings(strategy="broken")
    with pytest.raises(InputError, match="unknown setting 'gpu'"):
        load_settings(gpu=1)
