"""Tables that can be read, but would give wrong classes, groups or splits without a word."""

from collections import Counter

import pytest

from data.builders import by_name, load, pictures, table
from data.test_guesses import listed, offers, with_column
from hyperderm.errors import InputError


def classes(data, **settings):
    return [row.label.names[-1] for row in listed(data, **settings)]


@pytest.mark.parametrize(
    "text",
    [
        "image,class a,clinical b,dermoscopic",
        "image,clinical,dermoscopic a,1,0 b,0,1",
    ],
)
def test_how_a_picture_was_taken_does_not_replace_its_folders_diagnosis(tmp_path, text):
    pictures(tmp_path, "mel/a.png nv/b.png")
    table(tmp_path, text)
    option = offers(tmp_path, "'clinical', which is no known diagnosis")[-1]
    assert classes(tmp_path, columns=option) == ["mel", "nv"]


def test_marks_do_not_replace_a_column_of_diagnoses_unless_a_tree_has_them(tmp_path):
    path = table(tmp_path, "image,Befund,biopsied,malignant a.png,nv,1,0 b.png,mel,0,1")
    [option] = offers(path, "If the column 'Befund' holds the classes")
    assert classes(path, columns=option) == ["nv", "mel"]
    (tree := tmp_path / "tree.yaml").write_text("[biopsied, malignant]")
    assert classes(path, taxonomy=tree) == ["biopsied", "malignant"]


def test_marks_of_any_name_are_classes_where_nothing_else_could_be(tmp_path):
    path = table(tmp_path, "image,age,acne,eczema a.png,40,1,0 b.png,50,0,1")
    assert classes(path) == ["acne", "eczema"]


def in_folders(folder, name):
    rows = " ".join(f"{name(n)}/{n}.png,{('nv', 'mel')[n % 2]}" for n in range(12))
    return table(folder, f"image,label {rows}")


def test_a_tables_paths_may_hold_its_patients(tmp_path):
    path = in_folders(tmp_path, lambda n: 4100 + n // 2)
    named, _ = offers(path, "'4100' .* look like patients")
    assert len(set(by_name(load(path, columns=named), "group").values())) == 6


def test_a_tables_paths_may_hold_its_split(tmp_path):
    path = in_folders(tmp_path, lambda n: "train" if n < 8 else "test")
    named, off = offers(path, "looks like a split")
    assert Counter(row.split for row in listed(path, columns=named)) == {"train": 8, "test": 4}
    assert {row.split for row in listed(path, columns=off)} == {None}


def test_a_column_dataset_of_splits_gives_no_clinics_in_a_table_like_ham10000s(tmp_path):
    path = table(tmp_path, "image_id,dx,dataset a.png,nv,train b.png,mel,test")
    named, _ = offers(path, "'dataset' looks like a split")
    rows = listed(path, columns=named)
    assert [(row.site, row.split) for row in rows] == [("", "train"), ("", "test")]


def test_a_patient_named_only_in_the_first_of_their_rows_stops(tmp_path):
    path = with_column(tmp_path, "patient", lambda n: "" if n % 3 else n)
    [unknown] = offers(path, "row 3: 'patient' is empty here")
    assert sum(bool(row.patient) for row in listed(path, columns=unknown)) == 8
    assert (
        len(listed(with_column(tmp_path, "patient", lambda n: "" if n % 3 == 2 else n // 3))) == 24
    )


def test_lesion_numbers_without_their_patients_stop(tmp_path):
    path = with_column(tmp_path, "lesion_no", lambda n: n // 2 % 2 + 1)
    off, kept = offers(path, "stands for 12 images of several classes")
    assert {row.lesion for row in listed(path, columns=off)} == {""}
    assert {row.lesion for row in listed(path, columns=kept)} == {"1", "2"}


def test_clinics_under_another_heading_lose_no_images_to_equal_ids(tmp_path):
    pictures(tmp_path, " ".join(f"{n}.png" for n in range(24)))
    path = with_column(
        tmp_path,
        "patient,Hospital,split",
        lambda n: f"{n % 12},{'AB'[n // 12]},{'test' if n < 6 else 'train'}",
    )
    named, _ = offers(path, "recur under several values of 'Hospital'")
    assert len(load(path, columns=named, site_local_ids=True).samples) == 24


def test_the_advice_for_a_partial_table_names_the_level_of_the_classes(tmp_path):
    pictures(tmp_path, "train/nv/a.png train/mel/b.png test/nv/c.png")
    table(tmp_path, "image,label a,nv")
    with pytest.raises(InputError, match=r"'nv' are the classes, add --set columns.label=folder_2"):
        load(tmp_path)
    by_folder = load(tmp_path, columns={"label": "folder_2"})
    assert by_name(by_folder) == {"a": "nv", "b": "mel", "c": "nv"}


def test_the_advice_for_a_renamed_folder_finds_its_pictures(tmp_path):
    pictures(tmp_path, "new/a.jpg new/b.jpg")
    table(tmp_path, "image,label old/a.jpg,nv old/b.jpg,mel")
    with pytest.raises(InputError, match="add --set images=FOLDER"):
        load(tmp_path)
    assert by_name(load(tmp_path, images=tmp_path / "new")) == {"a": "nv", "b": "mel"}
