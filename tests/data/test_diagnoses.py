"""A diagnosis reaches the class that a model has for it, under whatever name."""

from collections import Counter

import pytest

from data.builders import by_name, load, reasons, table
from hyperderm.calibration.advice import Adviser
from hyperderm.calibration.parameters import Calibration
from hyperderm.data.labels import Labels, NoClass
from hyperderm.data.sources import list_images
from hyperderm.data.sources.columns import ArchivePath
from hyperderm.errors import InputError
from hyperderm.settings.schema import DataSettings
from hyperderm.taxonomy import Taxonomy, dermoscopy, read_taxonomy

HAM = dermoscopy().keep(["nv", "bkl", "df", "vasc", "mel", "akiec", "bcc"])
ISIC_2019 = dermoscopy().keep([*HAM.classes, "scc"])
EPIDERMAL = ("Malignant", "Malignant epidermal proliferations")
MELANOMA = ("Malignant", "Malignant melanocytic proliferations (Melanoma)")
KERATOSIS = (
    "Indeterminate",
    "Indeterminate epidermal proliferations",
    "Solar or actinic keratosis",
)
NEVUS = ("Benign", "Benign melanocytic proliferations", "Nevus")
IN_SITU = (*EPIDERMAL, "Squamous cell carcinoma in situ")


def meaning(label, tree):
    return Labels({label}, DataSettings(), tree).meanings[label]


@pytest.mark.parametrize(
    ("path", "tree", "expected"),
    [
        ((*EPIDERMAL, "Squamous cell carcinoma, Invasive"), ISIC_2019, "scc"),
        ((*EPIDERMAL, "Squamous cell carcinoma, NOS"), ISIC_2019, "scc"),
        ((*EPIDERMAL, "Keratoacanthoma"), ISIC_2019, "scc"),
        ((*EPIDERMAL, "Keratoacanthoma"), HAM, NoClass.UNTRAINED),
        (IN_SITU, HAM, "akiec"),
        (IN_SITU, dermoscopy().keep(["nv", "scc"]), "scc"),
        (IN_SITU, Taxonomy.from_paths([NEVUS, KERATOSIS]), NoClass.UNTRAINED),
        (("Benign", "Benign epidermal proliferations", "Solar lentigo"), HAM, "bkl"),
        (("Benign", "Benign epidermal proliferations", "Solar lentigo"), dermoscopy(), "sl"),
        (MELANOMA, HAM, "mel"),
        (MELANOMA, Taxonomy.from_paths([NEVUS, (*MELANOMA, "Melanoma in situ")]), NoClass.SHORT),
        (("Malignant",), HAM, NoClass.SHORT),
        ((*NEVUS, "Blue nevus"), Taxonomy.from_paths([(*NEVUS, "Blue nevus")]), "Blue nevus"),
        (IN_SITU, Taxonomy.from_paths([["benign"], ["malignant"]]), "malignant"),
    ],
)
def test_an_archive_diagnosis_reaches_its_class(path, tree, expected):
    assert meaning(ArchivePath(path), tree) == expected


@pytest.mark.parametrize("text", ["nevus, melanoma", "melanoma?", "melanoma, suspected"])
def test_free_text_reaches_no_class(text):
    assert meaning((text,), HAM) is NoClass.UNKNOWN


def test_melanomas_are_not_dropped_because_the_model_has_kinds_of_them(tmp_path):
    kinds = [("Malignant", "Melanoma in situ"), ("Malignant", "Melanoma Invasive")]
    tree, path = (
        Taxonomy.from_paths([NEVUS, *kinds]),
        table(tmp_path, "image,dx a.png,nv b.png,mel"),
    )
    with pytest.raises(InputError, match="'mel' is wider than the class 'Melanoma in situ'"):
        load(path, tree=tree, scoring=True)
    dataset = load(path, tree=tree, scoring=True, rename_labels={"mel": "Melanoma Invasive"})
    assert (by_name(dataset), reasons(dataset)) == ({"a": "Nevus", "b": "Melanoma Invasive"}, {})


def test_every_diagnosis_of_the_archive_by_path_and_by_name_alone(real_data):
    archive = read_taxonomy(real_data / "taxonomies/isic-diagnoses.txt")
    tops = {
        "Nevus": "nv",
        "Seborrheic keratosis": "bkl",
        "Lichen planus like keratosis": "bkl",
        "Dermatofibroma": "df",
        "Benign soft tissue proliferations - Vascular": "vasc",
        MELANOMA[-1]: "mel",
        KERATOSIS[-1]: "akiec",
        IN_SITU[-1]: "akiec",
        "Basal cell carcinoma": "bcc",
        "Squamous cell carcinoma, Invasive": "scc",
        "Verrucous carcinoma": "scc",
    }
    assert tops.keys() <= {node[-1] for node in archive.nodes[1:]}
    for node in archive.nodes[1:]:
        found = meaning(ArchivePath(node), ISIC_2019)
        for top in tops.keys() & node:
            assert (found, meaning(node[-1:], ISIC_2019)) == (tops[top], tops[top]), node
        if isinstance(found, str):
            assert (ISIC_2019.find(found)[0][0] == "benign") == (node[0] == "Benign"), node


def test_milk10ks_diagnoses_reach_the_classes_that_its_publishers_gave_them(real_data):
    listing = list_images(real_data / "milk10k", DataSettings())
    meanings = Labels({row.label.names for row in listing.rows}, DataSettings(), ISIC_2019).meanings
    pairs = zip(listing.columns["challenge_class"], listing.rows, strict=True)
    counts = Counter((given, meanings[row.label.names]) for given, row in pairs)
    others = ("ben_oth", "inf", "mal_oth")
    assert {pair for pair in counts if pair[0] not in others} == {
        (name.replace("scc", "sccka"), name) for name in ISIC_2019.classes
    }
    assert counts["sccka", "scc"] == 311


@pytest.mark.parametrize("depth", [2, 3])
def test_actinic_keratosis_is_urgent_in_both_trees(depth):
    unsure = ("Indeterminate", "Indeterminate melanocytic proliferations", "Atypical Spitz tumor")
    archive = Taxonomy.from_paths(path[:depth] for path in [NEVUS, unsure, KERATOSIS, IN_SITU])

    def urgent(tree, branch="malignant"):
        calibration = Calibration(offsets=(), urgent_branch=branch)
        return Adviser(calibration, tree).urgent.tolist()

    assert urgent(archive) == [False, False, True, True]
    assert urgent(archive, EPIDERMAL[-1]) == [False, False, False, True]
    assert urgent(dermoscopy().keep(["nv", "akiec"])) == [False, True]
