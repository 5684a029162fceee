"""The published sets, each known by its table's headings and described as it is downloaded."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hyperderm.data.sample import Split
from hyperderm.data.sources.columns import column_key
from hyperderm.settings.schema import Column


@dataclass(frozen=True, eq=False)
class PublishedSet:
    name: str
    headings: str
    """The signature: a table of labels that has all of these is this set's."""
    headerless: str = ""
    """The names of tables that have just these columns and no header, as a pattern."""
    columns: Mapping[Column, str] = field(default_factory=dict)
    """As the setting `columns`, which wins. Usual headings need no mention."""
    label: str = ""
    """The columns that hold the label's path, from branch to class."""
    values: Mapping[str, str] = field(default_factory=dict)
    """What a label stands for, by its key: a name, a path, or nothing if it is no class."""
    unmarked: str = ""
    """The class of a one-hot row that holds only zeros."""
    joined: tuple[str, str] | None = None
    """If rows are not images: the column by which, and the table beside in which, they are."""
    split: Split | None = None
    """Of a table whose name gives none, beside one whose name does."""
    split_files: Mapping[Split, str] = field(default_factory=dict)
    """Files beside the table that list each split's rows, counted from 0."""
    images: str = "."
    """Where the table's paths start."""
    other_views: str = ""
    """Columns that name more pictures of a row's lesion."""
    extras: str = "submission"
    """The names of tables in the download that say nothing of use, as a pattern."""


_BINARY = {"0": "benign", "0.0": "benign", "false": "benign"} | {
    "1": "malignant",
    "1.0": "malignant",
    "true": "malignant",
}

SETS = (
    PublishedSet(
        "HAM10000",
        "image_id dx dataset",
        columns={"site": "dataset"},
        split="train",
        extras="hmnist|NatureMedicine",
    ),
    PublishedSet(
        "HAM10000", "lesion_id image_id dx dx_type", split="train", extras="hmnist|NatureMedicine"
    ),
    PublishedSet(
        "ISIC 2016",
        "image label",
        headerless=r"ISBI2016_ISIC_Part3B?_[a-z]+_GroundTruth",
        values=_BINARY,
    ),
    PublishedSet("ISIC 2017", "image_id melanoma seborrheic_keratosis", unmarked="nevus"),
    PublishedSet("ISIC 2018", "image MEL NV BCC AKIEC BKL DF VASC"),
    PublishedSet("ISIC 2019", "image MEL NV BCC AK BKL DF VASC SCC UNK", values={"unk": ""}),
    PublishedSet(
        "ISIC 2020", "image_name patient_id diagnosis benign_malignant", label="benign_malignant"
    ),
    PublishedSet("ISIC 2024", "isic_id malignant", label="malignant", values=_BINARY),
    PublishedSet("ISIC 2024", "isic_id target patient_id", label="target", values=_BINARY),
    PublishedSet(
        "MILK10k",
        "lesion_id AKIEC BCC BEN_OTH BKL DF INF MAL_OTH MEL NV SCCKA VASC",
        columns={"site": ""},
        values={
            "ben oth": "benign/other/ben_oth",
            "inf": "benign/other/inf",
            "mal oth": "malignant/other/mal_oth",
        },
        joined=("lesion_id", "MILK10k_Training_Metadata.csv"),
    ),
    PublishedSet("PAD-UFES-20", "patient_id lesion_id img_id diagnostic"),
    PublishedSet(
        "Derm7pt",
        "case_num diagnosis clinic derm",
        columns={"image": "derm", "lesion_id": "case_num", "patient_id": ""},
        values={
            "lentigo": "benign/other/lentigo",
            "melanosis": "benign/other/melanosis",
            "miscellaneous": "benign/other/miscellaneous",
        },
        split_files={
            "train": "train_indexes.csv",
            "val": "valid_indexes.csv",
            "test": "test_indexes.csv",
        },
        images="../images",
        other_views="clinic derm",
    ),
    PublishedSet(
        "DDI",
        "DDI_file malignant disease",
        columns={"image": "DDI_file"},
        label="malignant disease",
        values=_BINARY,
    ),
    PublishedSet(
        "Fitzpatrick17k",
        "md5hash label nine_partition_label three_partition_label",
        columns={"image": "md5hash"},
        label="three_partition_label nine_partition_label label",
    ),
)

_SIGNATURES = [
    (set(map(column_key, each.headings.split())), each) for each in SETS if not each.headerless
]


def set_with_header(header: Iterable[str]) -> PublishedSet | None:
    keys = set(map(column_key, header))
    return next((each for signature, each in _SIGNATURES if signature <= keys), None)


def set_without_header(file: Path) -> PublishedSet | None:
    named = (each for each in SETS if each.headerless)
    return next((each for each in named if re.match(each.headerless, file.name, re.I)), None)
