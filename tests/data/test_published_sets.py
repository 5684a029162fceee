"""Each published set in miniature, with the file names, headings and labels of its download."""

import shutil
from collections import Counter

import pytest

from data.builders import by_name, load, picture, pictures, reasons, table
from hyperderm.errors import InputError
from hyperderm.taxonomy import dermoscopy

MASK = "a segmentation mask"
UNPUBLISHED = "a test image of the set, with no ground truth here"


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *rows]) + "\n")


def read(data, **options):
    """With no room for faults."""
    return load(data, max_left_out=0, **options)


def counts(dataset, field="label"):
    return Counter(getattr(sample, field) for sample in dataset.samples)


@pytest.mark.parametrize(("suffix", "mark"), [("", ","), (".tab", "\t")])
def test_ham10000_with_its_test_table(tmp_path, suffix, mark):
    header = "lesion_id,image_id,dx,dx_type,age,sex,localization,dataset"
    pictures(tmp_path, "HAM10000_images_part_1/a.jpg HAM10000_images_part_2/b.jpg")
    picture(tmp_path / "ISIC2018_Task3_Test_Images/c.jpg")
    picture(tmp_path / "HAM10000_segmentations_lesion_tschandl/a_segmentation.png")
    for name, rows in {
        f"HAM10000_metadata{suffix}": ["H1,a,bkl,histo,80,male,ear,x", "H2,b,mel,histo,5,,,y"],
        f"ISIC2018_Task3_Test_GroundTruth{suffix or '.csv'}": ["T1,c,nv,histo,1,,back,x"],
    }.items():
        write(tmp_path / name, header.replace(",", mark), [r.replace(",", mark) for r in rows])
    table(tmp_path, "image_id,dx c,bcc", "ISIC2018_Task3_Test_NatureMedicine_AI_Benefit.csv")
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "bkl", "b": "mel", "c": "nv"}
    assert by_name(dataset, "split") == {"a": "train", "b": "train", "c": "test"}
    assert by_name(dataset, "site") == {"a": "x", "b": "y", "c": "x"}
    assert by_name(dataset, "details")["a"] == (80, "male", "head/neck", None)
    assert reasons(dataset) == {"a_segmentation": MASK}


def test_ham10000_from_kaggle_has_each_image_twice(tmp_path):
    pictures(tmp_path / "HAM10000_images_part_1", "a.jpg b.jpg")
    shutil.copytree(tmp_path / "HAM10000_images_part_1", tmp_path / "copy/ham10000_images_part_1")
    table(tmp_path, "lesion_id,image_id,dx,dx_type H1,a,nv,histo H2,b,mel,histo", "metadata.csv")
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "nv", "b": "mel"}
    assert set(reasons(dataset).values()) == {"a second file of a listed image"}


def test_isic_2016_has_no_header_and_two_ways_to_say_malignant(tmp_path):
    name = "ISBI2016_ISIC_Part3_{}".format
    pictures(tmp_path / name("Training_Data"), "a.jpg b.jpg")
    pictures(tmp_path / name("Test_Data"), "c.jpg d.jpg")
    table(tmp_path, "a,benign b,malignant", name("Training_GroundTruth.csv"))
    table(tmp_path, "c,0.0 d,1.0", name("Test_GroundTruth.csv"))
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "benign", "b": "malignant", "c": "benign", "d": "malignant"}
    assert by_name(dataset, "split") == {"a": "train", "b": "train", "c": "test", "d": "test"}


def test_isic_2017_where_two_zeros_are_a_nevus(tmp_path):
    header = "image_id,melanoma,seborrheic_keratosis"
    pictures(tmp_path / "ISIC-2017_Training_Data", "a.jpg b.jpg c.jpg a_superpixels.png")
    picture(tmp_path / "ISIC-2017_Test_v2_Data/d.jpg")
    table(
        tmp_path,
        f"{header} a,1.0,0.0 b,0.0,1.0 c,0.0,0.0",
        "ISIC-2017_Training_Part3_GroundTruth.csv",
    )
    table(tmp_path, f"{header} d,0.0,0.0", "ISIC-2017_Test_v2_Part3_GroundTruth.csv")
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "mel", "b": "sk", "c": "nv", "d": "nv"}
    assert (by_name(dataset, "split")["d"], reasons(dataset)) == ("test", {"a_superpixels": MASK})


def test_isic_2019_whose_test_set_has_images_of_no_class(tmp_path):
    header = "image,MEL,NV,BCC,AK,BKL,DF,VASC,SCC,UNK"
    pictures(tmp_path, "ISIC_2019_Training_Input/a.jpg ISIC_2019_Test_Input/b.jpg")
    picture(tmp_path / "ISIC_2019_Test_Input/c.jpg")
    table(tmp_path, f"{header} a,0,0,0,1,0,0,0,0,0", "ISIC_2019_Training_GroundTruth.csv")
    rows = "b,0,0,0,0,0,0,0,1,0,1,0 c,0,0,0,0,0,0,0,0,1,1,0"
    table(
        tmp_path,
        f"{header},score_weight,validation_weight {rows}",
        "ISIC_2019_Test_GroundTruth.csv",
    )
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "akiec", "b": "scc"}
    assert reasons(dataset) == {"c": "the set gives it no class"}


ISIC_2020 = (
    "image_name,patient_id,diagnosis,benign_malignant,target "
    "a,IP_1,melanoma,malignant,1 b,IP_1,unknown,benign,0 c,IP_2,nevus,benign,0"
)


def test_isic_2020_from_kaggle(tmp_path):
    pictures(tmp_path, "jpeg/train/a.jpg jpeg/train/b.jpg jpeg/train/c.jpg jpeg/test/d.jpg")
    (tmp_path / "train").mkdir()
    (tmp_path / "train/a.dcm").write_bytes(b"another format")
    table(tmp_path, ISIC_2020, "train.csv")
    table(tmp_path, "image_name,patient_id d,IP_3", "test.csv")
    table(tmp_path, "image_name,target d,0", "sample_submission.csv")
    dataset = read(tmp_path)
    assert by_name(dataset) == {"a": "malignant", "b": "benign", "c": "benign"}
    assert len(counts(dataset, "group")) == 2
    assert reasons(dataset) == {"a": "a second file of a listed image", "d": UNPUBLISHED}
    finer = load(tmp_path, columns={"label": "diagnosis"}, max_left_out=0.5)
    assert by_name(finer) == {"a": "mel", "c": "nv"}


def test_isic_2020_with_both_editions_of_its_table(tmp_path, caplog):
    caplog.set_level("INFO")
    pictures(tmp_path / "train", "a.jpg b.jpg c.jpg")
    table(tmp_path, ISIC_2020, "ISIC_2020_Training_GroundTruth.csv")
    rows = zip(ISIC_2020.split(), ["lesion_id", "IL_1", "IL_2", "IL_3"], strict=True)
    table(tmp_path, " ".join(map(",".join, rows)), "ISIC_2020_Training_GroundTruth_v2.csv")
    table(tmp_path, "image_name_1,image_name_2 b,c", "ISIC_2020_Training_Duplicates.csv")
    assert counts(read(tmp_path)) == {"benign": 2, "malignant": 1}
    assert "by patient ('patient_id') and by lesion ('lesion_id')" in caplog.text


def test_isic_2024_from_kaggle(tmp_path):
    pictures(tmp_path / "train-image/image", "a.jpg b.jpg")
    table(
        tmp_path,
        "isic_id,target,patient_id,iddx_1 a,1,P,Malignant b,0,P,Benign",
        "train-metadata.csv",
    )
    table(tmp_path, "isic_id,target c,0.3", "sample_submission.csv")
    (tmp_path / "train-image.hdf5").touch()
    assert by_name(read(tmp_path)) == {"a": "malignant", "b": "benign"}


@pytest.mark.parametrize("data", ["", "ISIC_2024_Training_GroundTruth.csv"])
def test_isic_2024_keeps_its_patients_among_the_images(tmp_path, data):
    pictures(tmp_path / "ISIC_2024_Training_Input", "a.jpg b.jpg c.jpg")
    table(tmp_path, "isic_id,malignant a,1.0 b,0.0 c,0.0", "ISIC_2024_Training_GroundTruth.csv")
    table(tmp_path, "isic_id,patient_id a,P b,P c,Q", "ISIC_2024_Training_Input/metadata.csv")
    dataset = read(tmp_path / data)
    assert by_name(dataset) == {"a": "malignant", "b": "benign", "c": "benign"}
    assert len(counts(dataset, "group")) == 2


def test_a_label_column_added_to_a_published_table_wins(tmp_path):
    path = table(tmp_path, "isic_id,malignant,diagnosis a.png,1,bcc b.png,0,nv")
    assert by_name(read(path)) == {"a": "bcc", "b": "nv"}


def test_milk10k_is_labelled_by_lesion(tmp_path):
    names = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]
    truth = [f"IL_{name}," + ",".join(f"{float(n == name)}" for n in names) for name in names]
    write(tmp_path / "MILK10k_Training_GroundTruth.csv", f"lesion_id,{','.join(names)}", truth)
    parts = ["head_neck_face", "trunk"]
    rows = [f"IL_{name},{name}{n},{site}" for name in names for n, site in enumerate(parts)]
    write(tmp_path / "MILK10k_Training_Metadata.csv", "lesion_id,isic_id,site", rows)
    for lesion, image, _ in (row.split(",") for row in rows):
        picture(tmp_path / f"MILK10k_Training_Input/{lesion}/{image}.jpg")
    picture(tmp_path / "MILK10k_Test_Input/IL_9/z.jpg")
    dataset = read(tmp_path)
    assert counts(dataset) == {name.lower().replace("sccka", "scc"): 2 for name in names}
    assert (len(counts(dataset, "lesion")), counts(dataset, "site")) == (11, {"": 22})
    assert by_name(dataset, "details")["BCC0"].body_site == "head/neck"
    malignant = {path[-1] for path in dataset.taxonomy.paths if path[0] == "malignant"}
    assert malignant == {"akiec", "bcc", "mal_oth", "mel", "scc"}
    assert reasons(dataset) == {"z": UNPUBLISHED}
    (tmp_path / "MILK10k_Training_Metadata.csv").unlink()
    with pytest.raises(InputError, match=r"put MILK10k_Training_Metadata\.csv beside it"):
        read(tmp_path)


def test_pad_ufes_20(tmp_path):
    names = {"ACK": "akiec", "BCC": "bcc", "MEL": "mel", "NEV": "nv", "SCC": "scc", "SEK": "sk"}
    rows = [f"PAT_{n // 2},{n},False,True,NECK,{name},{name}.png" for n, name in enumerate(names)]
    write(
        tmp_path / "metadata.csv", "patient_id,lesion_id,smoke,drink,region,diagnostic,img_id", rows
    )
    for n, name in enumerate(names):
        picture(tmp_path / f"images/imgs_part_{n % 3 + 1}/{name}.png")
    dataset = read(tmp_path)
    assert (by_name(dataset), len(counts(dataset, "group"))) == (names, 3)


DERM7PT = {
    **{f"{kind} nevus": "nv" for kind in ("blue", "clark", "combined", "congenital", "dermal")},
    **dict.fromkeys(["recurrent nevus", "reed or spitz nevus"], "nv"),
    **dict.fromkeys(["melanoma", "melanoma metastasis", "melanoma (in situ)"], "mel"),
    **{f"melanoma ({mm} mm)": "mel" for mm in ("less than 0.76", "0.76 to 1.5", "more than 1.5")},
    **{name: name for name in ("lentigo", "melanosis", "miscellaneous")},
    "basal cell carcinoma": "bcc",
    "dermatofibroma": "df",
    "seborrheic keratosis": "sk",
    "vascular lesion": "vasc",
}


@pytest.mark.parametrize("data", ["", "release_v0", "release_v0/meta/meta.csv"])
def test_derm7pt(tmp_path, data):
    meta = tmp_path / "release_v0/meta"
    rows = [f"{n + 1},{name},FCL/c{n}.jpg,FCl/d{n}.jpg,AD{n}" for n, name in enumerate(DERM7PT)]
    write(meta / "meta.csv", "case_num,diagnosis,clinic,derm,case_id", rows)
    for name, part in {"train": range(12), "valid": range(12, 15), "test": range(15, 20)}.items():
        write(meta / f"{name}_indexes.csv", "indexes", map(str, part))
    for n in range(20):
        pictures(tmp_path / "release_v0/images/FCL", f"c{n}.jpg d{n}.jpg")
    dataset = read(tmp_path / data)
    assert by_name(dataset) == {f"d{n}": name for n, name in enumerate(DERM7PT.values())}
    assert counts(dataset, "split") == {"train": 12, "val": 3, "test": 5}
    assert by_name(dataset, "split")["d12"] == "val"
    others = {f"c{n}": "another photograph of a listed lesion" for n in range(20)}
    assert reasons(dataset) == ({} if data.endswith(".csv") else others)


def test_ddi(tmp_path):
    diseases = {
        "melanoma-in-situ": "mel",
        "nodular-melanoma-(nm)": "mel",
        "melanoma-acral-lentiginous": "mel",
        "basal-cell-carcinoma-nodular": "bcc",
        "squamous-cell-carcinoma-keratoacanthoma": "scc",
    }
    rows = [f"{n},{n},00{n}.png,12,TRUE,{name}" for n, name in enumerate(diseases)]
    rows.append("5,5,005.png,56,False,lipoma")
    write(tmp_path / "ddi_metadata.csv", ",DDI_ID,DDI_file,skin_tone,malignant,disease", rows)
    pictures(tmp_path, " ".join(f"00{n}.png" for n in range(6)))
    paths = read(tmp_path).taxonomy.paths
    assert set(paths) == {("benign", "lipoma"), *(("malignant", name) for name in diseases)}
    scored = read(tmp_path, tree=dermoscopy(), scoring=True)
    assert by_name(scored) == {f"00{n}": name for n, name in enumerate(diseases.values())}


def test_fitzpatrick17k_brings_its_tree(tmp_path):
    paths = [
        ("malignant", "malignant melanoma", "malignant melanoma"),
        ("malignant", "malignant melanoma", "melanoma"),
        ("non-neoplastic", "inflammatory", "psoriasis"),
    ]
    rows = [f"5e{n},3,{','.join(path[::-1])},,http://x/{n}" for n, path in enumerate(paths)]
    header = "md5hash,fitzpatrick_scale,label,nine_partition_label,three_partition_label,qc,url"
    write(tmp_path / "fitzpatrick17k.csv", header, rows)
    pictures(tmp_path / "data/finalfitz17k", "5e0.jpg 5e1.jpg 5e2.jpg")
    dataset = read(tmp_path)
    assert by_name(dataset) == {f"5e{n}": path[-1] for n, path in enumerate(paths)}
    assert list(dataset.taxonomy.paths) == paths
