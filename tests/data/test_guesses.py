"""Data is read only where it is plain. Otherwise the message gives an option that settles it."""

import json
import re
import shlex
import zipfile
from collections import Counter

import pytest
from PIL import Image

from data.builders import by_name, load, picture, pictures, reasons, table
from hyperderm.data.manifest import write_manifest
from hyperderm.data.sources import list_images
from hyperderm.errors import InputError
from hyperderm.settings.schema import DataSettings


def offers(data, message, **settings):
    """The values of `columns` that the stop offers."""
    with pytest.raises(InputError, match=message) as raised:
        list_images(data, DataSettings(**settings))
    options = re.findall(r"--set ('[^']*'|[^\s,]+?(?=\.?(?:[\s,]|$)))", str(raised.value))
    pairs = (shlex.split(option)[0].removeprefix("columns.").split("=") for option in options)
    return [{column: name} for column, name in pairs]


def listed(data, **settings):
    return list_images(data, DataSettings(**settings)).rows


def with_column(folder, heading, cell):
    rows = "".join(f"{n}.png,{('nv', 'mel')[n % 2]},{cell(n)}\n" for n in range(24))
    (folder / "labels.csv").write_text(f"image,label,{heading}\n{rows}", encoding="utf-8")
    return folder / "labels.csv"


PATIENT_HEADINGS = (
    "PatientNr; PID; case_id; subject; NHS number; Pat.-Nr.; Patienten-ID; Fallnummer; "
    "N° patient; Numéro de dossier; ID del paciente; NHC; Codice paziente; Patiëntnummer; "
    "Hospital No; Medical Record Number; Participant ID; anon_patient_id; Patient name; "
    "personnummer; Prontuário; Hasta No; ID пациента; 患者ID; 환자번호; "
    "patient_uuid; patient_idx; MRN (hashed); PatID_new; Patient initials; Nº historia"
)


@pytest.mark.parametrize("heading", PATIENT_HEADINGS.split("; "))
def test_a_heading_like_a_patients_id_stops_until_it_is_named_or_turned_off(tmp_path, heading):
    path = with_column(tmp_path, heading, lambda n: n // 12)
    named, off = offers(path, f"{re.escape(repr(heading))} looks like a patient's id")
    assert Counter(row.patient for row in listed(path, columns=named)) == {"0": 12, "1": 12}
    assert {row.patient for row in listed(path, columns=off)} == {""}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Akte", lambda n: f"K-{n // 2}"), ("x", lambda n: 730100 + n // 3), ("ID", lambda n: n // 2)],
)
def test_values_that_repeat_like_patients_stop_under_any_heading(tmp_path, heading, cell):
    named, _ = offers(with_column(tmp_path, heading, cell), "look like patients' ids")
    assert named == {"patient_id": heading}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("patient_age", lambda n: 30 + n // 2),
        ("patient_sex", lambda n: "mf"[n % 2]),
        ("Patient consent", lambda n: "yes"),
        ("pathology", lambda n: "done"),
        ("case_id", lambda n: ""),
        ("hospital_id", lambda n: f"H{n % 3}"),
        ("id", lambda n: n),
        ("taken", lambda n: 20240101 + n // 2),
        ("ICD-10", lambda n: f"C{40 + n // 2}"),
        ("diameter", lambda n: n // 2 / 10),
    ],
)
def test_other_columns_stop_nothing(tmp_path, heading, cell):
    assert len(listed(with_column(tmp_path, heading, cell))) == 24


def test_a_second_id_is_no_doubt_once_patients_are_known_and_the_run_says_so(tmp_path, caplog):
    caplog.set_level("INFO")
    listed(with_column(tmp_path, "MRN,case_id", lambda n: f"{n // 4},C{n // 2}"))
    assert "Grouping the images by patient ('MRN')." in caplog.text
    listed(with_column(tmp_path, "age", str))
    assert "Found no patient or lesion column" in caplog.text


def test_a_runs_own_list_of_images_stops_nothing(tmp_path):
    pictures(tmp_path, " ".join(f"{n}.png" for n in range(24)))
    samples = load(with_column(tmp_path, "patient", lambda n: n // 2)).samples
    (tmp_path / "run").mkdir()
    write_manifest(tmp_path / "run/images.csv", samples)
    again = load(tmp_path / "run/images.csv", split_shares=(1, 0, 0))
    assert by_name(again, "split") == {sample.path.stem: sample.split for sample in samples}


def test_patients_in_a_table_that_names_no_images_are_not_passed_over(tmp_path):
    table(tmp_path, "image,label,lesion a.png,nv,1 b.png,mel,2")
    table(tmp_path, "lesion,PatientNr 1,7 2,7", "patients.csv")
    assert offers(tmp_path, "patients.csv has the column 'PatientNr'") == [{"patient_id": ""}]


def test_a_split_under_another_heading_is_not_dealt_again(tmp_path):
    path = with_column(tmp_path, "subset", lambda n: "train" if n < 20 else "test")
    named, _ = offers(path, "'subset' looks like a split")
    assert Counter(row.split for row in listed(path, columns=named)) == {"train": 20, "test": 4}


@pytest.mark.parametrize(
    "sites",
    [
        "back,face,foot",
        "left forearm,head_neck,unknown",
        "Rücken,Gesicht,Fuß",
        "scapula,lumbar,pretibial",
    ],
)
def test_parts_of_the_body_are_no_clinics(tmp_path, sites):
    path = with_column(tmp_path, "site", lambda n: sites.split(",")[n % 3])
    assert {row.site for row in listed(path)} == {""}
    assert {row.site for row in listed(path, columns={"site": "site"})} == set(sites.split(","))


def test_clinics_stay_clinics_and_a_mixture_stops(tmp_path):
    clinics = ["Head and Neck Centre", "Vienna", "Graz"]
    path = with_column(tmp_path, "site", lambda n: clinics[n % 3])
    assert {row.site for row in listed(path)} == set(clinics)
    path = with_column(tmp_path, "site", lambda n: ["back", "LLE", "RUE"][n % 3])
    assert offers(path, "'site' holds 'back'") == [{"site": ""}, {"site": "site"}]


def test_nested_classes_give_their_tree(tmp_path):
    pictures(
        tmp_path / "all/train", "malignant/bcc/a.png malignant/mel/2024/b.png benign/wart/c.png"
    )
    picture(tmp_path / "all/test/benign/nv/d.png")
    dataset = load(tmp_path)
    assert by_name(dataset) == {"a": "bcc", "b": "mel", "c": "wart", "d": "nv"}
    assert dataset.taxonomy.paths == (
        ("benign", "nv"),
        ("benign", "wart"),
        ("malignant", "bcc"),
        ("malignant", "mel"),
    )
    assert by_name(dataset, "split")["d"] == "test"


@pytest.mark.parametrize(
    "paths",
    [
        "batch1/nv/a.png batch2/nv/b.png batch2/mel/c.png",
        "nv/dermoscopy/a.png nv/clinical/b.png mel/dermoscopy/c.png",
        "nv/train/a.png nv/test/b.png mel/train/c.png",
    ],
)
def test_storage_around_class_folders_is_no_class(tmp_path, paths):
    pictures(tmp_path, paths)
    assert by_name(load(tmp_path)) == {"a": "nv", "b": "nv", "c": "mel"}


def test_clinics_above_class_folders_need_a_choice(tmp_path):
    pictures(tmp_path, "graz/nv/a.png graz/mel/b.png wien/nv/c.png")
    _, inner = offers(tmp_path, "the class could be 'graz' or 'nv'")
    dataset = load(tmp_path, columns=inner | {"site": "folder_1"})
    assert by_name(dataset) == {"a": "nv", "b": "mel", "c": "nv"}
    assert by_name(dataset, "site") == {"a": "graz", "b": "graz", "c": "wien"}


@pytest.mark.parametrize(
    ("layout", "level"),
    [
        ("{label}/P{n:03}", "folder_2"),
        ("{label}/{n}", "folder_2"),
        ("patient {n}/{label}", "folder_1"),
    ],
)
def test_a_folder_for_each_patient_is_not_passed_over(tmp_path, layout, level):
    for n in range(6):
        pictures(tmp_path / layout.format(label=("nv", "mel")[n % 2], n=n), f"{n}a.png {n}b.png")
    named, _ = offers(tmp_path, "look like patients")
    assert named == {"patient_id": level}
    dataset = load(tmp_path, columns=named)
    assert Counter(by_name(dataset).values()) == {"nv": 6, "mel": 6}
    assert len(set(by_name(dataset, "group").values())) == 6


@pytest.mark.parametrize(
    "names",
    [
        "part_1 part_2",
        "2023 2024",
        "Training_Data Test_Data",
        "IL_01 IL_02 IL_03 IL_04 IL_05",
        "ab cd ef gh ij km op qr st uv",
    ],
)
def test_storage_folders_are_classes_only_if_the_user_says_so(tmp_path, names):
    pictures(tmp_path, " ".join(f"{name}/{name}.png" for name in names.split()))
    [option] = offers(tmp_path, "look like storage or patients")
    assert [row.label.names for row in listed(tmp_path, columns=option)] == [
        (name,) for name in sorted(names.split())
    ]


@pytest.mark.parametrize("names", ["0 1 2 3 4 5 6", "class_0 class_1", "acne eczema"])
def test_classes_of_any_name_are_read_with_a_table_of_their_patients(tmp_path, names):
    pictures(tmp_path, " ".join(f"{name}/x{name}.png" for name in names.split()))
    table(tmp_path, "image,patient,age " + " ".join(f"x{name},P,40" for name in names.split()))
    assert [(*row.label.names, row.patient) for row in listed(tmp_path)] == [
        (name, "P") for name in names.split()
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x/y/list.csv", "image,Befund a,wart b,scar c,wart", "no label column"),
        ("list.csv", "image,x a,nv b,mel c,bcc", "no label column"),
        ("list.csv", "a.png,nv b.png,mel", "add a header row"),
        ("list.csv", ",Foto,Art 0,a,nv 1,b,mel", r"no image column \(it has 'Foto', 'Art'\)"),
        ("list.csv", "room,dx north,nv south,mel", "no image column"),
        ("list.txt", "a.png,0 b.png,1", "no image column"),
        ("list.txt", "a.png:0 b.png:1", "no image column"),
        ("list.json", '{"a.png":"nv", "b.png":"mel"}', "format that is not read"),
        ("list.xls", "old", "format that is not read"),
    ],
)
def test_a_table_is_not_passed_over_for_the_folders_names(tmp_path, name, text, message):
    pictures(tmp_path, "north/a.png north/b.png south/c.png")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text.replace(" ", "\n"))
    option = offers(tmp_path, message)[-1]
    assert {row.label.names for row in listed(tmp_path, columns=option)} == {("north",), ("south",)}


def test_pictures_that_a_folders_table_lacks_are_counted(tmp_path):
    pictures(tmp_path, "nv/a.png nv/b.png mel/c.png mel/d.png")
    path = table(tmp_path, "image,diagnosis a,bkl c,mel", "second-opinions.csv")
    with pytest.raises(InputError, match=r"2 of 4 .* give the table as DATA.*label=folder_1"):
        load(tmp_path)
    dataset = load(tmp_path, max_left_out=0.5)
    assert reasons(dataset) == dict.fromkeys("bd", "no row of the table names it")
    assert (by_name(load(path)), load(path).left_out) == ({"a": "bkl", "c": "mel"}, [])
    by_folder = load(tmp_path, columns={"label": "folder_1"})
    assert by_name(by_folder) == {"a": "nv", "b": "nv", "c": "mel", "d": "mel"}


def test_a_picture_that_a_row_reaches_by_a_detour_is_listed(tmp_path):
    pictures(tmp_path / "images", "a.png b.png")
    table(tmp_path / "meta", "image,label ../images/a.png,nv ../images/b.png,mel")
    assert load(tmp_path).left_out == []


def test_masks_are_no_lesions(tmp_path):
    pictures(tmp_path, "nv/a.jpg nv/a_2.png nv/b.jpg mel/c.jpg mel/face_mask.png")
    masks = "nv/a_segmentation.png nv/b.png nv/b-m.bmp mel/mask_c.png mel/masks/7.png"
    (tmp_path / "mel/masks").mkdir()
    for n, name in enumerate(masks.split()):
        mask = Image.new("L", (16, 16))
        mask.paste(255, (n, 4, 12, 12))
        mask.save(tmp_path / name)
    dataset = load(tmp_path, max_left_out=0)
    assert by_name(dataset).keys() == {"a", "a_2", "b", "c", "face_mask"}
    assert set(dataset.left_out) == {(tmp_path / n, "a segmentation mask") for n in masks.split()}


def test_a_sets_own_folder_is_no_folder_of_masks(tmp_path):
    pictures(tmp_path / "Lesion segmentation and classes", "nv/a.png mel/b.png")
    assert by_name(load(tmp_path)) == {"a": "nv", "b": "mel"}


def test_a_stray_full_stop_makes_no_class(tmp_path):
    path = table(tmp_path, "image,label a.png,acne b.png,acne. c.png,eczema d.png,unspec.")
    assert by_name(load(path)) == {"a": "acne", "b": "acne", "c": "eczema", "d": "unspec."}


def rows_of(folder, *paths):
    (folder / "labels.csv").write_text("image,label\n" + "".join(f"{p},nv\n" for p in paths))
    return folder / "labels.csv"


def test_a_file_is_taken_by_name_alone_only_if_its_folder_moved(tmp_path, caplog):
    pictures(tmp_path, "IMG_1.jpg IMG_2.jpg")
    assert len(load(rows_of(tmp_path, "/old/IMG_1.jpg", "/old/IMG_2.jpg")).samples) == 2
    assert "2 paths do not exist and were matched by file name alone" in caplog.text
    path = rows_of(tmp_path, "/old/ann/IMG_1.jpg", "/old/bob/IMG_2.jpg")
    with pytest.raises(InputError, match=r"None of the 2 .* cameras repeat names.*images=FOLDER"):
        load(path)
    assert len(load(path, images=tmp_path).samples) == 2


@pytest.mark.parametrize(
    ("paths", "kept"),
    [
        (["/ann/img/007.jpg", "/bob/img/007.jpg"], []),
        (["img/007.jpg", "2019/img/007.jpg"], [2]),
        (["007", "7"], []),
    ],
)
def test_two_paths_never_become_one_file(tmp_path, paths, kept):
    picture(tmp_path / "img/007.jpg")
    rows = listed(rows_of(tmp_path, *paths), images=tmp_path)
    assert [row.number for row in rows if row.label.names] == kept
    assert "could be another row's" in rows[1].label.problem


def test_json_lines_beside_each_splits_images(tmp_path):
    for split, label in [("train", "mel"), ("test", "nv")]:
        picture(tmp_path / split / "x.jpg", like=split)
        record = {"file_name": "x.jpg", "label": label, "age": None, "boxes": [1, 2]}
        (tmp_path / split / "metadata.jsonl").write_text(json.dumps(record) + "\n\n")
    assert {(s.split, s.label) for s in load(tmp_path).samples} == {
        ("train", "mel"),
        ("test", "nv"),
    }
    (tmp_path / "test/metadata.jsonl").write_text('{"file_name": "x.jpg"}\n[1]')
    with pytest.raises(InputError, match="line 2 is not a JSON object"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "mark", "encoding"), [("a.csv", ";", "cp1252"), ("a.txt", "\t", "utf-16")]
)
def test_excels_own_files_in_a_folder(tmp_path, name, mark, encoding):
    pictures(tmp_path, "Müller.png b.png")
    text = "image,label,site\nMüller.png,nv,Zürich\nb.png,mel,Genève\n".replace(",", mark)
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    (tmp_path / "README.txt").write_text("image,label\nare its columns, in short, and so on")
    assert by_name(load(tmp_path), "site") == {"Müller": "Zürich", "b": "Genève"}


@pytest.mark.parametrize("name", ["dermamnist.npz", "train-00000-of-00001.parquet"])
def test_a_format_that_is_not_read_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)))
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"{name} is in a format that is not read"):
            load(data)


def test_an_archive_must_be_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "mel.zip", "w") as archive:
        archive.writestr("mel/b.jpg", "")
    path = table(tmp_path, "image,label a,nv b,mel")
    for data in (tmp_path, path, tmp_path / "mel.zip"):
        with pytest.raises(InputError, match=r"mel\.zip is an archive; unpack it"):
            load(data)
    picture(tmp_path / "nv/a.jpg")
    assert reasons(load(tmp_path, max_left_out=1)) == {"b": "still packed; unpack mel.zip"}
    path.unlink()
    assert reasons(load(tmp_path, max_left_out=1)) == {"b": "still packed; unpack mel.zip"}
