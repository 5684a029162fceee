import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import connected_components

from hyperderm.data import Frame
from hyperderm.data.decoding import examine
from hyperderm.data.synthetic import write_synthetic
from hyperderm.data.twins import find_twins, search

FRAME = Frame(16, 16)
WIDTH, HEIGHT = 240, 180
MIDDLE = (60, 45, 60 + WIDTH, 45 + HEIGHT)

# As listed by Abhishek, Jain and Hamarneh: one lesion under two ids. The first five cross the
# benchmark's split.
PUBLISHED = """33481-33421 33556-32634 29152-33173 29625-24629 30000-31392 29036-27027 27689-32647
30906-24879 33391-34186 25226-30074 26087-25664 24736-29748 24770-27811 24602-32283 24437-31299
33374-33417"""


def skin(seed):
    """A patch larger than a photograph. All have the same outline, and differ in texture."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-135:135, -180:180]
    lesion = 1 / (1 + np.exp((np.hypot(x / 1.2, y) - 38) / 3))
    texture = sum(s * gaussian_filter(rng.normal(size=x.shape), s) for s in (1.5, 3, 7))
    shade = 1 - 0.5 * lesion + texture * (0.03 + 0.09 * lesion)
    return Image.fromarray((shade[..., None] * (205, 160, 145)).clip(0, 255).astype(np.uint8))


def photo(seed):
    return skin(seed).crop(MIDDLE)


def retaken(seed):
    """From another angle and distance, in other light and with other noise."""
    moved = skin(seed).rotate(14, Image.Resampling.BICUBIC).crop((52, 20, 322, 222))
    pixels = np.asarray(moved.resize((WIDTH, HEIGHT))) * np.linspace(0.75, 1, WIDTH)[:, None]
    pixels += np.random.default_rng(seed).normal(0, 4, (HEIGHT, WIDTH, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def save(folder, pictures, **options):
    for name, picture in pictures.items():
        picture.save(folder / name, **options)
    return [folder / name for name in pictures]


def twins_of(paths, frame=FRAME, cores=1):
    """Whether each pair that is found, by its two stems in order, is a copy."""
    names = {content.digest: path.stem for path, content in examine(paths, frame, 1).items()}
    found = find_twins(list(names), cores)
    return {tuple(sorted((names[a], names[b]))): is_copy for a, b, is_copy in found}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    pictures = {f"{seed}.png": photo(seed) for seed in range(8)}
    pictures |= {"again.jpg": retaken(1), "copy.jpg": photo(2).reduce(2)}
    return save(tmp_path_factory.mktemp("clinic"), pictures)


CLINIC_TWINS = {("1", "again"): False, ("2", "copy"): True}
CHANGES = {
    "webp": lambda p: p,
    "half.jpg": lambda p: p.reduce(2),
    "quarter.png": lambda p: p.reduce(4),
    "larger.jpg": lambda p: p.resize((1200, 900)),
    "square.jpg": lambda p: p.resize((224, 224)),
    "grey.jpg": lambda p: p.convert("L"),
    "brighter.jpg": lambda p: ImageEnhance.Brightness(p).enhance(1.15),
    "cropped.jpg": lambda p: p.crop((24, 18, WIDTH, HEIGHT)),
    "20 degrees.jpg": lambda p: p.rotate(20, Image.Resampling.BICUBIC),
    "235 degrees.jpg": lambda p: p.rotate(235, Image.Resampling.BICUBIC),
} | {f"{way.name}.jpg": lambda p, way=way: p.transpose(way) for way in Image.Transpose}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_is_a_copy(tmp_path, change):
    pictures = {"a.png": photo(0), f"b.{change}": CHANGES[change](photo(0)), "c.png": photo(1)}
    [((first, second), is_copy)] = twins_of(save(tmp_path, pictures)).items()
    assert (first, second[0], is_copy) == ("a", "b", True)


def test_a_jpeg_of_very_low_quality_is_a_copy(tmp_path):
    paths = save(tmp_path, {"a.png": photo(0), "b.jpg": photo(0), "c.jpg": photo(1)}, quality=15)
    assert twins_of(paths) == {("a", "b"): True}


def test_a_second_photograph_is_a_twin_and_no_copy(clinic):
    assert twins_of(clinic) == CLINIC_TWINS


def test_pairs_depend_on_neither_frame_nor_order_nor_company(clinic, own_cache):
    assert twins_of(clinic[::-1], Frame(200, 100, "crop"), cores=2) == CLINIC_TWINS
    shutil.rmtree(own_cache)
    assert twins_of([clinic[1], clinic[8]]) == {("1", "again"): False}


def test_files_may_be_gone_and_unknown_digests_are_skipped(tmp_path):
    paths = save(tmp_path, {"a.png": photo(0), "b.jpg": photo(0)})
    digests = sorted(examine([p], Frame(n + 8, 8), 1)[p].digest for n, p in enumerate(paths))
    for path in paths:
        path.unlink()
    assert find_twins([*digests, "unknown", digests[0]]) == [(*digests, True)]
    assert find_twins([]) == find_twins(["unknown", digests[0]]) == []


def test_nothing_is_worked_out_twice(clinic, monkeypatch):
    twins_of(clinic)
    monkeypatch.delattr(search, "sketch")
    monkeypatch.delattr(search, "compare")
    assert twins_of(clinic[1:]) == CLINIC_TWINS
    monkeypatch.delattr(search, "Shortlist")
    assert twins_of(clinic) == CLINIC_TWINS


@pytest.mark.parametrize("lost", ["grey.sqlite", "twins-*"])
def test_what_the_cache_loses_is_made_again(clinic, own_cache, lost):
    twins_of(clinic)
    next(own_cache.glob(f"thumbnails-*/{lost}")).unlink()
    assert twins_of(clinic) == CLINIC_TWINS


def test_a_crowd_of_copies_is_connected_by_few_pairs(tmp_path):
    original = photo(0)
    sizes = [(100 + n % 20, 80 + n // 20) for n in range(300)]
    pictures = {
        f"{n}.jpg": original.resize(size).rotate(n % 2 * 180) for n, size in enumerate(sizes)
    }
    found = twins_of(save(tmp_path, pictures | {"300.jpg": retaken(0)}))
    links = np.zeros((2, 301, 301), bool)
    for (first, second), is_copy in found.items():
        links[:, int(first), int(second)] = True, is_copy
    assert [connected_components(each)[0] for each in links] == [1, 2]
    assert len(found) < 1.5 * 300


def test_a_shared_vignette_ruler_and_caption_tie_nothing(tmp_path):
    pictures = {f"{seed}.jpg": photo(seed) for seed in range(12)}
    for picture in pictures.values():
        draw = ImageDraw.Draw(picture)
        draw.ellipse((-60, -90, WIDTH + 60, HEIGHT + 90), outline="black", width=75)
        draw.text((70, 8), "Skin clinic, 20 x", fill="white", font_size=14)
        for x in range(60, 180, 6):
            draw.line((x, 155, x, 170), fill="black")
    assert twins_of(save(tmp_path, pictures)) == {}


def test_synthetic_pictures_are_twins_only_of_their_copies(tmp_path):
    paths = sorted(write_synthetic(tmp_path, 300).parent.glob("images/*"))
    paths += save(tmp_path, {"turned.png": Image.open(paths[0]).rotate(90)})
    assert twins_of(paths) == {("synthetic_00000", "turned"): True}


def test_flat_tiny_and_plain_pictures_tie_nothing(tmp_path):
    rng = np.random.default_rng(0)
    ramp = np.asarray(Image.linear_gradient("L").resize((64, 64)))
    disc = 200 - 100 * (np.hypot(*np.mgrid[-32:32, -32:32]) < 20)
    arrays = [np.full((40, 40), level) for level in (0, 1, 128, 129, 255)]
    arrays += [ramp, ramp.T, ramp // 2]
    arrays += [disc + rng.normal(0, 3, disc.shape) for _ in range(10)]
    arrays += [rng.integers(0, 256, (side, side, 3)) for side in (1, 2, 4, 8, 16) * 30]
    pictures = {f"{n}.png": Image.fromarray(a.astype(np.uint8)) for n, a in enumerate(arrays)}
    assert twins_of(save(tmp_path, pictures)) == {}


@pytest.mark.parametrize("folder", ["benchmark", "ham10000"])
def test_published_pairs_of_ham10000_are_found_and_other_nevi_are_not(real_data, folder):
    pairs = [sorted(f"ISIC_00{n}" for n in pair.split("-")) for pair in PUBLISHED.split()]
    with (real_data / "benchmark/labels.csv").open() as file:
        nevi = {
            r["lesion_id"]: r["image"][7:19] for r in csv.DictReader(file) if r["label"] == "nv"
        }
    names = {*sorted(nevi.values())[:200], *(name for pair in pairs for name in pair)}
    found = twins_of([path for path in (real_data / folder).rglob("ISIC_*") if path.stem in names])
    one_nevus = {f"ISIC_00{n}" for n in (29152, 33173, 27689, 32647)}  # Listed as two pairs.
    assert all(tuple(pair) in found for pair in pairs)
    assert [pair for pair in found if list(pair) not in pairs and set(pair) - one_nevus] == []
    assert not any(found[tuple(pair)] for pair in pairs[:5])
