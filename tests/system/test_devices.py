"""What a GPU needs. Most of it can be seen on a CPU; the rest runs where there is a CUDA device."""

import warnings

import numpy as np
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d
from torch.utils._python_dispatch import TorchDispatchMode

import hyperderm
from hyperderm.errors import InputError
from hyperderm.network import Backbone
from hyperderm.network.encoder import Encoder
from hyperderm.settings import Architecture, Machine, Recipe
from hyperderm.system import compute
from hyperderm.system.compute import autocast, choose_device
from hyperderm_simulation import simulate
from hyperderm_simulation.preparation import partition_data
from inline import InlineRun
from support import FINETUNE, TINY, tiny

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class OuterProducts(TorchDispatchMode):
    """Counts the batched products that PyTorch would hand to Triton on CUDA."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.ops.aten.bmm.default and args[0].shape[2] == 1
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("recipe", [{}, FINETUNE], ids=["frozen", "finetune"])
def test_no_step_needs_a_compiler(tmp_path, synthetic_table, recipe):
    """The backbone is a tiny one with the default's kinds of block."""
    with OuterProducts() as control:
        (torch.ones(4) @ torch.ones(2, 4, 3, requires_grad=True)).sum().backward()
    assert control.count == 1
    with OuterProducts() as seen:
        InlineRun(
            tmp_path, synthetic_table, backbone="test_efficientnet", rounds=1, **recipe
        ).train()
    assert seen.count == 0


@pytest.fixture
def unusable_gpu(monkeypatch):
    """Listed, as an old card is, but no kernel runs on it."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    compute._working_device.cache_clear()
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.usefixtures("unusable_gpu")
def test_a_gpu_that_runs_no_kernel_is_passed_over_or_refused(caplog):
    assert choose_device(Machine()).type == "cpu"
    assert "cannot run on this GPU" in caplog.text
    with pytest.raises(InputError, match=r"cannot run on this GPU .* device=cpu"):
        choose_device(Machine(device="cuda"))


@pytest.mark.usefixtures("unusable_gpu")
def test_cuda_is_kept_from_tf32_triton_and_fused_attention():
    choose_device(Machine())
    assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.allow_tf32
    assert not torch.backends.python_native.triton.enabled
    with autocast(torch.device("cuda"), Recipe(mixed_precision=False)):
        assert not torch.backends.cuda.flash_sdp_enabled()
        assert not torch.backends.cuda.mem_efficient_sdp_enabled()
        assert not torch.backends.cuda.cudnn_sdp_enabled()


@needs_cuda
@pytest.mark.parametrize("speed_up", [Backbone.fold, Backbone.settle])
def test_batch_norm_is_folded_on_cuda_even_under_tf32(speed_up):
    backbone = Backbone(Architecture()).cuda()
    norms_run = []
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_hook(lambda *_: norms_run.append(1))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        speed_up(backbone)
    norms_run.clear()
    backbone.maps(torch.zeros(1, 3, 160, 160, device="cuda"))
    assert not norms_run


@needs_cuda
@pytest.mark.parametrize(
    ("backbone", "side", "recipe"),
    [("test_resnet+test_vit", 64, {}), ("test_resnet", 72, FINETUNE), ("test_vit", 384, FINETUNE)],
    ids=["frozen", "finetune", "finetune with attention"],
)
def test_a_seed_repeats_on_cuda_and_the_model_answers_as_on_a_cpu(
    tmp_path, synthetic_table, monkeypatch, backbone, side, recipe
):
    def run(name):
        monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / f"cache-{name}"))  # so both compute
        return simulate(synthetic_table, out=tmp_path / name, **settings)

    settings = TINY | recipe | {"backbone": backbone, "image_size": side, "processes": 1}
    settings |= {"device": "cuda", "mixed_precision": bool(recipe)}
    first, second = run("a"), run("b")
    assert first.model.read_bytes() == second.model.read_bytes()
    assert first.rounds[1].train.loss == second.rounds[1].train.loss
    assert first.rounds[-1].val.loss == second.rounds[-1].val.loss
    on_cuda, on_cpu = (
        hyperderm.load(first.model, device=device).predict(
            sorted(synthetic_table.parent.glob("images/*"))[::20], explain=True
        )
        for device in ("cuda", "cpu")
    )
    for found, expected in zip(on_cuda, on_cpu, strict=True):
        assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-4)
        np.testing.assert_allclose(found.heat_map, expected.heat_map, atol=0.01)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_devices_cached_rows_repeat_and_are_close_to_the_plain_ones(
    tmp_path, synthetic_table, monkeypatch, device
):
    def rows(encoder, samples, cache):
        monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / cache))
        return np.concatenate([chunk.features for chunk in encoder.encode(samples)])

    samples = partition_data(tiny(data=synthetic_table)).samples[: 70 if device == "cuda" else 9]
    backbone, machine = Backbone(Architecture(image_size=32)), Machine(device=device)
    plain = rows(Encoder(backbone, machine), samples, "a")
    encoder = Encoder.frozen(backbone.to(choose_device(machine)), machine, bfloat16=device != "cpu")
    together = rows(encoder, samples, "a")
    np.testing.assert_array_equal(rows(encoder, samples[::-4], "b"), together[::-4])
    assert np.linalg.norm(together - plain) < 1e-3 * np.linalg.norm(plain)


@needs_cuda
def test_the_head_trains_on_cuda_as_on_a_cpu(tmp_path, synthetic_table):
    on_cuda, on_cpu = (
        InlineRun(tmp_path / device, synthetic_table, device=device).train().folder.rounds()
        for device in ("cuda", "cpu")
    )
    assert on_cuda[-1].train.loss == pytest.approx(on_cpu[-1].train.loss, rel=0.1)
    assert on_cuda[-1].val.loss == pytest.approx(on_cpu[-1].val.loss, abs=0.05)


@needs_cuda
def test_heat_maps_are_pooled_on_the_cpu(finished_run, synthetic_table, monkeypatch):
    devices = set()

    def pool(maps, size):
        devices.add(maps.device.type)
        return adaptive_avg_pool2d(maps, size)

    monkeypatch.setattr("hyperderm.prediction.heat_maps.adaptive_avg_pool2d", pool)
    picture = next(synthetic_table.parent.glob("images/*"))
    hyperderm.load(finished_run.path, device="cuda").predict(picture, explain=True)
    assert devices == {"cpu"}
