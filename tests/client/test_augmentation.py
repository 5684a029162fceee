from dataclasses import replace

import numpy as np
import pytest
import torch

from hyperderm_client.training.augmentation import AUGMENTATIONS

SQUARE, WIDE = (64, 64), (48, 80)


def warps(style, size, crop=1.0):
    """The map from each new picture's pixels to the old one's: its matrix, and where the centre is.

    Both are read from a picture whose channels hold each pixel's own x and y, from the centre.
    """
    torch.manual_seed(0)
    y, x = torch.meshgrid(*(torch.arange(side) - (side - 1) / 2 for side in size), indexing="ij")
    pictures = torch.stack([x, y, x]).repeat(300, 1, 1, 1)
    moved = replace(AUGMENTATIONS[style], light=0)(pictures, crop)[:, :2].numpy()
    height, width = moved.shape[2:]
    assert (height, width) == tuple(round(crop * side) for side in size)
    middle = moved[:, :, height // 2 - 1 : height // 2 + 1, width // 2 - 1 : width // 2 + 1]
    slopes = [np.diff(middle, axis=axis).mean((2, 3)) for axis in (3, 2)]
    return np.stack(slopes, axis=2), middle.mean((2, 3))


def assert_spans(values, low, high):
    assert low - 1e-3 <= values.min() < low + 0.1 * (high - low)
    assert high - 0.1 * (high - low) < values.max() <= high + 1e-3


@pytest.mark.parametrize("crop", [1, 0.75])
@pytest.mark.parametrize("size", [SQUARE, WIDE])
@pytest.mark.parametrize("style", ["light", "hu"])
def test_a_round_lesion_stays_round_and_a_crop_keeps_its_size(style, size, crop):
    matrices, _ = warps(style, size, crop)
    longest, shortest = np.linalg.svd(matrices, compute_uv=False).T
    np.testing.assert_allclose(longest, shortest, atol=1e-3)
    assert_spans(longest, *AUGMENTATIONS[style].window)
    assert 0.4 < np.mean(np.linalg.det(matrices) < 0) < 0.6  # mirrored


@pytest.mark.parametrize(
    ("style", "size", "angles"),
    [("light", SQUARE, 4), ("light", WIDE, 2), ("yu", SQUARE, 2), ("hu", WIDE, 12)],
)
def test_each_style_has_its_own_turns(style, size, angles):
    matrices, _ = warps(style, size)
    twelfths = np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]) * 6 / np.pi
    assert len(set(twelfths.round() % 12)) == angles


@pytest.mark.parametrize("crop", [1, 0.75])
@pytest.mark.parametrize("size", [SQUARE, WIDE])
def test_yus_window_is_stretched_by_up_to_a_third_and_roams_the_whole_picture(size, crop):
    matrices, centres = warps("yu", size, crop)
    scales = np.abs(matrices.diagonal(axis1=1, axis2=2))
    assert_spans(scales[:, 0] / scales[:, 1], 3 / 4, 4 / 3)
    half_sides = np.array(size[::-1]) / 2
    room = half_sides * (1 - crop * scales)
    assert (np.abs(centres) <= room + 1e-3).all()
    assert_spans(centres[room > 1] / room[room > 1], -1, 1)


@pytest.mark.parametrize("style", AUGMENTATIONS)
def test_each_picture_changes_in_its_own_way_and_stays_a_picture(style):
    torch.manual_seed(0)
    pictures = (torch.rand(1, 3, *WIDE) * 255).repeat(6, 1, 1, 1)
    changed = AUGMENTATIONS[style](pictures.clone())
    assert len({each.numpy().tobytes() for each in changed}) == 6
    assert changed.min() >= 0 and changed.max() <= 255
    assert changed.mean().item() == pytest.approx(pictures.mean().item(), rel=0.15)
