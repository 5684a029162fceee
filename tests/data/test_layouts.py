from collections import Counter

import numpy as np
import pytest

from data.builders import by_name, load, picture, pictures, reasons, table
from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError
from hyperderm.settings.schema import DataSettings


def test_class_folders(tmp_path):
    pictures(tmp_path, "Melanoma/a.jpg Melanoma/2024/b.png nevus/c.jpg nevus/._c.jpg stray.jpg")
    (tmp_path / "nevus/phone.heic").write_bytes(b"ftypheic")
    dataset = load(tmp_path, max_left_out=0.5)
    assert by_name(dataset) == {"a": "mel", "b": "mel", "c": "nv"}
    assert reasons(dataset) == {
        "stray": "unlabelled: not in a class folder",
        "phone": "not a JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF or DICOM image",
    }
    assert not dataset.has_own_split


@pytest.mark.parametrize("wrapper", ["", "unpacked archive/data"])
def test_split_folders_above_class_folders(tmp_path, wrapper):
    pictures(
        tmp_path / wrapper, "Train/nv/a.png Train/mel/b.png validation/nv/c.png TEST/mel/d.png"
    )
    dataset = load(tmp_path)
    assert by_name(dataset) == {"a": "nv", "b": "mel", "c": "nv", "d": "mel"}
    assert by_name(dataset, "split") == {"a": "train", "b": "train", "c": "val", "d": "test"}


def test_one_class_with_subfolders_is_one_class(tmp_path):
    pictures(tmp_path, "melanoma/2023/a.png melanoma/2024/b.png")
    assert by_name(load(tmp_path)) == {"a": "mel", "b": "mel"}


def test_a_table_beside_class_folders_gives_their_patients(tmp_path):
    picture(tmp_path / "nv/1.png", like="x")
    picture(tmp_path / "mel/1.png", like="y")
    picture(tmp_path / "mel/2.png")
    table(tmp_path, "image,patient nv/1,p mel/2,p", "patients.csv")
    groups = {f"{s.label}/{s.path.stem}": s.group for s in load(tmp_path).samples}
    assert groups["nv/1"] == groups["mel/2"] != groups["mel/1"]


@pytest.mark.parametrize("name", ["HAM10000_metadata.csv", "HAM10000_metadata"])
def test_ham10000_in_parts(tmp_path, name):
    pictures(tmp_path, "part_1/ISIC_1.jpg part_2/ISIC_2.jpg masks/ISIC_1_segmentation.png")
    table(tmp_path, "lesion_id,image_id,dx,dataset H1,ISIC_1,bkl,a H2,ISIC_2,mel,b", name)
    table(tmp_path, "pixel0,pixel1,label 0,0,2", "hmnist_8_8_L.csv")
    dataset = load(tmp_path)
    assert by_name(dataset) == {"ISIC_1": "bkl", "ISIC_2": "mel"}
    assert by_name(dataset, "site") == {"ISIC_1": "a", "ISIC_2": "b"}


def test_isic_2018_with_its_three_downloads(tmp_path):
    pictures(tmp_path, "Training_Input/a.jpg Training_Input/b.jpg Test_Input/c.jpg")
    truth = "ISIC2018_Task3_{0}_GroundTruth/ISIC2018_Task3_{0}_GroundTruth.csv".format
    table(tmp_path, "image,MEL,NV a,1.0,0.0 b,0.0,1.0", truth("Training"))
    table(tmp_path, "image,MEL,NV,score_weight c,0.0,1.0,1.0", truth("Test"))
    table(tmp_path, "image,lesion_id a,H1 b,H2", "ISIC2018_Task3_Training_LesionGroupings.csv")
    dataset = load(tmp_path)
    assert by_name(dataset) == {"a": "mel", "b": "nv", "c": "nv"}
    assert by_name(dataset, "split") == {"a": "train", "b": "train", "c": "test"}
    assert by_name(dataset, "lesion")["b"] == "H2"


def test_one_hot_rows_without_one_class_are_left_out(tmp_path):
    good = " ".join(f"{n}.png,1.0E+00,FALSE," for n in range(12))
    path = table(
        tmp_path,
        f"image,MEL,NV,UNK {good} none.png,0,0,0 two.png,1,1,0 unk.png,0,0,1 odd.png,1,0.5,0",
    )
    assert reasons(load(path, max_left_out=1)) == {
        "none": "unlabelled",
        "two": "marked in several classes",
        "unk": "unlabelled",
        "odd": "a class column holds neither 0 nor 1",
    }


def test_tables_in_split_folders_may_reuse_names_and_differ_in_headings(tmp_path):
    for split, heading in [("train", "patient"), ("test", "Patient_ID")]:
        for name in "12":
            picture(tmp_path / split / f"{name}.png", like=split + name)
        table(tmp_path, f"image,label,{heading} 1,nv,same 2,mel,{split}", f"{split}/labels.csv")
    dataset = load(tmp_path)
    assert all(sample.split == sample.path.parent.name for sample in dataset.samples)
    assert [item.path for item in dataset.left_out] == [tmp_path / "train/1.png"]


def test_two_tables_of_labels_need_a_choice(tmp_path):
    table(tmp_path, "image,label a.png,nv", "old.csv")
    table(tmp_path, "image,label a.png,mel", "new.csv")
    with pytest.raises(InputError, match=r"several tables of labels \(new.csv, old.csv\)"):
        load(tmp_path)


ARCHIVE = """isic_id,diagnosis_1,diagnosis_2,diagnosis_3,diagnosis_4
a.png,Benign,Melanocytic,Nevus,Spitz b.png,Benign,Melanocytic,Nevus,
c.png,Malignant,Melanoma,Invasive, d.png,Benign,,,"""


def test_an_archive_export_gives_labels_and_tree_at_the_chosen_depth(tmp_path):
    path = table(tmp_path, ARCHIVE)
    dataset = load(path, max_left_out=0.3)
    assert dataset.taxonomy.paths == (
        ("Benign", "Melanocytic", "Nevus"),
        ("Malignant", "Melanoma", "Invasive"),
    )
    assert reasons(dataset) == {"d": "its diagnosis stops short of diagnosis_3"}
    assert by_name(load(path, diagnosis_depth=4, max_left_out=1)) == {"a": "Spitz"}
    shallow = by_name(load(path, diagnosis_depth=1))
    assert Counter(shallow.values()) == {"Benign": 3, "Malignant": 1}


def test_no_data_means_the_synthetic_set_and_says_so(caplog, monkeypatch):
    monkeypatch.setattr("hyperderm.data.synthetic.sets.DEMO_IMAGES", 400)
    caplog.set_level("INFO")
    dataset = load(None)
    assert "synthetic" in caplog.text
    assert len({sample.label for sample in dataset.samples}) == 7
    assert sorted(Counter(s.site for s in dataset.samples).values()) == [40, 80, 120, 160]
    assert {s.split for s in dataset.samples} == {"train", "val", "test"}
    nevi = Counter(s.site for s in dataset.samples if s.label == "nv")
    assert nevi["north"] / 160 > 3 * nevi["east"] / 120
    assert 0.9 < np.mean([s.details.age is not None for s in dataset.samples]) < 1
    assert not dataset.left_out


def test_a_wrong_path_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load(tmp_path / "nowhere")
    with pytest.raises(InputError, match="lists no images"):
        load(tmp_path)


def test_the_programs_own_output_is_never_taken_for_labels(tmp_path):
    pictures(tmp_path, "nv/a.png mel/b.png")
    table(tmp_path, "image,label,p_nv,p_mel nv/a.png,mel,0.1,0.9", "predicted.csv")
    table(tmp_path, "image,label a,mel", "run/images.csv")
    (tmp_path / "run/config.yaml").touch()
    assert by_name(load(tmp_path)) == {"a": "nv", "b": "mel"}


def test_synthetic_pictures_replace_only_their_own_table(tmp_path):
    write_synthetic(tmp_path, 3)
    assert len(load(write_synthetic(tmp_path, 5)).samples) == 5
    real = table(tmp_path, "image,label a.png,nv")
    with pytest.raises(InputError, match="is not synthetic"):
        write_synthetic(tmp_path, 3)
    assert by_name(load(real)) == {"a": "nv"}


def test_data_settings_take_what_people_type():
    typed = DataSettings(exclude_labels="scar", rename_labels=None, columns={"site": None})
    assert typed == DataSettings(exclude_labels=["scar"], columns={"site": ""})
