import json

import pytest

from data.builders import by_name, load, pictures, sample, table
from hyperderm.data.details import BODY_SITES, Details, details_from
from hyperderm.data.manifest import read_manifest, write_manifest
from hyperderm.data.sources.detail_columns import read_details
from hyperderm.errors import InputError
from support import hyperderm

SPELLINGS = {
    "age": {
        45: "45|45.0|4.5E+01|45,0| 45 years|45y|045Y|45 y.o.|45-year-old|45 Jahre",
        0: "0|0.0",
        0.5: "6 months|0,5",
    },
    "sex": {"female": "F|f.|Female|w|WEIBLICH|woman", "male": "M|male|MALE |männlich"},
    "body_site": {
        "head/neck": "scalp|ear|NOSE|LIP|head neck|head_neck_face|Head and neck|back of the neck",
        "trunk": "back|abdomen|CHEST|anterior torso|lateral torso|buttocks|Upper back|Rücken",
        "upper extremity": "upper_extremity|FOREARM|ARM|upper limbs|left shoulder",
        "lower extremity": "THIGH|lower limbs|Unterschenkel li.",
        "hand/foot": "foot|HAND|acral|palms/soles|acral palms or soles|back of hand|Fuß|toenail",
        "oral/genital": "genital|genital areas|oral or genital",
    },
    "skin_tone": {"III": "III|iii|3|3.0|Type III|Fitzpatrick 3|FST-III", "V-VI": "56|V-VI|5/6"},
}
UNREADABLE = {
    "age": ["40-49", "90+", "1978", "999", "-5", "45 M", "03.04.1978", "inf"],
    "sex": ["1", "0", "d", "m/f"],
    "body_site": ["left", "extremity", "back and face", "Vienna"],
    "skin_tone": ["dark", "0", "II-V"],
}


@pytest.mark.parametrize("detail", Details._fields)
def test_cells_are_read_as_people_write_them(detail):
    meant = {cell: value for value, cells in SPELLINGS[detail].items() for cell in cells.split("|")}
    blanks = ["", "unknown", "N/A", "nan", "-", "?", "-1", "not recorded"]
    cells = [*meant, *blanks, *UNREADABLE[detail]]
    details, unread = read_details({detail: cells}, len(cells), {})
    found = {cell: getattr(each, detail) for cell, each in zip(cells, details, strict=True)}
    assert found == dict.fromkeys(cells) | meant
    assert unread == {detail: dict.fromkeys(UNREADABLE[detail], 1)}


def test_a_column_can_put_its_own_values_in_doubt():
    details, unread = read_details({"Sexo": ["H", "M"], "skin tone": ["3", "8"]}, 2, {})
    assert details == [Details(sex="male"), Details()]
    assert unread == {"sex": {"M": 1}, "skin_tone": {"3": 1, "8": 1}}


def test_one_images_details_are_checked():
    assert details_from(45, "F", "back") == Details(45, "female", "trunk")
    assert details_from(float("nan"), "", None) == Details()
    with pytest.raises(InputError, match="'45 kg' as the age; give a number of years"):
        details_from(age="45 kg")


def test_columns_names_them_or_turns_them_off(tmp_path):
    path = table(tmp_path, "image,label,Jahre,sex,Wo a.png,nv,45,f,face b.png,mel,,m,")
    found = by_name(load(path, columns={"age": "jahre", "sex": "", "body_site": "Wo"}), "details")
    assert found == {"a": Details(45, None, "head/neck"), "b": Details()}
    with pytest.raises(InputError, match="no column 'Jahr'"):
        load(path, columns={"age": "Jahr"})


def test_a_site_or_location_is_a_body_site_only_if_it_names_no_places(tmp_path):
    parts = load(table(tmp_path, "image,label,site a.png,nv,back b.png,mel,face"))
    assert by_name(parts, "details")["a"] == Details(body_site="trunk")
    places = table(tmp_path, "image,label,site,location a.png,nv,Temple,Graz b.png,mel,Hals,Linz")
    dataset = load(places, columns={"site": "site"})
    assert (set(by_name(dataset, "details").values()), dataset.unread_details) == ({Details()}, {})


def test_a_table_beside_class_folders_gives_them(tmp_path):
    pictures(tmp_path, "nv/a.png mel/b.png")
    table(tmp_path, "image,age nv/a.png,30")
    assert by_name(load(tmp_path), "details") == {"a": Details(30), "b": Details()}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"age_approx": "0", "anatom_site_general_challenge": "torso"}, Details(0, None, "trunk")),
        (
            {"anatom_site_general": "lower extremity", "anatom_site_special": "acral NOS"},
            Details(body_site="hand/foot"),
        ),
        ({"anatom_site_general": "", "anatom_site_1": "Trunk"}, Details(body_site="trunk")),
        (
            {"age": "8", "gender": "FEMALE", "region": "NECK", "fitspatrick": "3.0"},
            Details(8, "female", "head/neck", "III"),
        ),
        ({"skin_tone_class": "0", "site": "foot"}, Details(None, None, "hand/foot", "MILK10k 0")),
        ({"location": "upper limbs"}, Details(body_site="upper extremity")),
        ({"fitzpatrick_scale": "-1"}, Details()),
    ],
)
def test_the_published_sets_headings(columns, expected):
    assert read_details({name: [cell] for name, cell in columns.items()}, 1, {}) == ([expected], {})


def test_a_runs_list_keeps_them(tmp_path):
    tones = ["I", "III-IV", "MILK10k 0", None, None, None]
    samples = [
        sample(n)._replace(details=details_from(f"{n * 7} months", "f", site, tone))
        for n, (site, tone) in enumerate(zip(BODY_SITES, tones, strict=True))
    ]
    write_manifest(tmp_path / "images.csv", samples)
    assert read_manifest(tmp_path / "images.csv") == samples


def test_inspect_counts_what_is_there_and_what_cannot_be_read(tmp_path):
    rows = "a.png,nv,x,45,f b.png,mel,x,old,m c.png,nv,y,old, d.png,mel,y,,unknown"
    path = table(tmp_path, f"image,label,site,age,sex {rows}")
    done = hyperderm("inspect", path, "--json")
    inventory = json.loads(done.stdout)
    assert inventory["details_by_site"]["x"] == {"age": 1, "sex": 2, "body_site": 0, "skin_tone": 0}
    assert inventory["unread_details"] == {"age": {"old": 2}}
    assert "The age cannot be read in 2 of the rows" in done.stderr
