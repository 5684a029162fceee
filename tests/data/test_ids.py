"""Patient and lesion ids as they are really typed and numbered."""

import pytest

from data.builders import by_name, load, reasons, table
from hyperderm.data.splits.ids import id_key
from hyperderm.errors import InputError


@pytest.mark.parametrize(
    "spellings",
    [
        ["007", "7", "7.0", "7,00", "'007", '="007"'],
        ["P-07", "p7", "P 007", "p_7"],
        ["943 476 5919", "9434765919", "9,434,765,919", "943-476-5919"],
        ["0", "000"],
    ],
)
def test_an_id_survives_spreadsheets_and_typing(spellings):
    assert len(set(map(id_key, spellings))) == 1


def test_different_ids_stay_different():
    ids = ["7", "70", "700", "7.1", "1-12", "11-2", "112", "A7", "B7", "7A", "7000", "#", "*"]
    assert len(set(map(id_key, ids))) == len(ids)


def test_a_patient_with_and_without_zeros_stays_on_one_side(tmp_path):
    rows = " ".join(f"{n}a.png,nv,{n:03} {n}b.png,nv,{n}" for n in range(40))
    path = table(tmp_path, f"image,label,patient_id {rows}")
    splits = by_name(load(path), "split")
    assert all(splits[f"{n}a"] == splits[f"{n}b"] for n in range(40))
    assert set(splits.values()) == {"train", "val", "test"}


def test_ids_that_a_spreadsheet_rounded_stop_the_run(tmp_path):
    path = table(tmp_path, "image,label,patient_id a.png,nv,123456789012 b.png,nv,1.23457E+11")
    with pytest.raises(InputError, match=r"row 3: a spreadsheet has rounded the id '1.23457E\+11'"):
        load(path)


def test_a_lesions_id_counts_within_its_patient(tmp_path):
    rows = "a.png,nv,P1,1 b.png,nv,P1,1 c.png,nv,P1,2 d.png,nv,P2,1 e.png,nv,P3,9 f.png,nv,,9"
    dataset = load(table(tmp_path, f"image,label,patient_id,lesion_no {rows}"))
    lesions = {"a": "P1/1", "b": "P1/1", "c": "2", "d": "P2/1", "e": "9", "f": "9"}
    assert by_name(dataset, "lesion") == lesions
    groups = by_name(dataset, "group")
    assert len(set(groups.values())) == 3
    assert groups["a"] == groups["c"] and groups["e"] == groups["f"]


def numbered_by_site(folder, split):
    rows = [f"{site}{n}.png,nv,{n},1,{site},{split(site, n)}" for site in "ab" for n in range(12)]
    return table(folder, " ".join(["image,label,patient_id,lesion_id,site,split", *rows]))


def test_sites_that_each_number_from_one_lose_nothing(tmp_path):
    dataset = load(numbered_by_site(tmp_path, lambda site, n: ""))
    assert len({s.group for s in dataset.samples}) == len({s.lesion for s in dataset.samples}) == 24
    splits = by_name(dataset, "split")  # safe even if they are the same people after all
    assert all(splits[f"a{n}"] == splits[f"b{n}"] for n in range(12))


def test_a_given_split_that_parts_such_ids_needs_an_answer(tmp_path):
    path = numbered_by_site(
        tmp_path, lambda site, n: ["val", "test", *["train"] * 22][n + (site == "b")]
    )
    with pytest.raises(InputError, match=r"12 ids recur at several sites.* site_local_ids=true"):
        load(path)
    assert not load(path, site_local_ids=True).left_out
    assert set(reasons(load(path, site_local_ids=False))) == {"a0", "b1"}


def test_one_patient_seen_at_two_sites_is_one_patient(tmp_path):
    rows = "a.png,nv,1,x,train b.png,nv,1,y,test c.png,nv,2,x,train d.png,nv,3,y,val"
    assert list(reasons(load(table(tmp_path, f"image,label,patient_id,site,split {rows}")))) == [
        "a"
    ]
