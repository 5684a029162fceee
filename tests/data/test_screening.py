import pytest
from PIL import Image

from data.builders import FRAME, by_name, load, picture, pictures, reasons, table
from hyperderm.data import load_dataset
from hyperderm.errors import InputError
from hyperderm.settings.schema import DataSettings
from hyperderm.taxonomy import dermoscopy

MODEL = dermoscopy().keep(["nv", "mel"])


def tree_file(folder, text):
    (folder / "tree.yaml").write_text(text)
    return folder / "tree.yaml"


def test_faulty_images_are_counted_and_listed_and_too_many_stop_the_run(tmp_path, caplog):
    path = table(tmp_path, "image,label a.png,nv b.png,mel gone,nv cut.png,nv c.png, d.png,N/A")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:200])
    with pytest.raises(InputError, match=r"4 of 6 .* limit of 20%.* --set max_left_out=0.67"):
        load(path)
    assert reasons(load(path, max_left_out=0.67)) == {
        "gone": "missing",
        "cut": "cut off or damaged",
        "c": "unlabelled",
        "d": "unlabelled",
    }
    assert "Left out 2: unlabelled" in caplog.text


def test_images_elsewhere_need_the_images_setting(tmp_path):
    pictures(tmp_path, "photos/a.png")
    path = table(tmp_path / "lists", "image,label a,nv")
    with pytest.raises(InputError, match=r"None of the 1 images .*--set images=FOLDER"):
        load(path, max_left_out=1)
    assert by_name(load(path, images=tmp_path / "photos")) == {"a": "nv"}


def test_an_unknown_label_suggests_the_nearest_and_can_be_mapped_or_excluded(tmp_path, caplog):
    path = table(tmp_path, "image,label a.png,nv b.png,Melanomma c.png,Nevus")
    with pytest.raises(InputError, match=r"row 3: the label 'Melanomma' .* mean 'melanoma'"):
        load(path)
    assert by_name(load(path, rename_labels={"melanomma": "mel"}))["b"] == "mel"
    assert set(by_name(load(path, exclude_labels=["MELANOMMA"]))) == {"a", "c"}
    only = load(path, rename_labels={"melanomma": "mel"}, exclude_labels=["naevus", "wart"])
    assert set(by_name(only)) == {"b"}
    assert "the label 'wart'" in caplog.text
    assert "'naevus'" not in caplog.text


def test_a_report_goes_on_where_a_run_would_stop(tmp_path):
    path = table(tmp_path, "image,label a.png,nv b.png,wart c.png,wart gone,mel")
    problems = []
    dataset = load_dataset(DataSettings(data=path), FRAME, stop=problems.append)
    assert len(problems) == 2
    assert (set(by_name(dataset)), set(reasons(dataset))) == ({"a"}, {"b", "c", "gone"})
    assert dataset.treeless_labels == ["mel", "nv", "wart"]


def test_classes_with_no_tree_get_a_flat_one(tmp_path, caplog):
    pictures(tmp_path, "acne/a.png Acne/b.png eczema/c.png no/d.png")
    dataset = load(tmp_path)
    assert dataset.taxonomy.classes == ("Acne", "eczema", "no")
    assert dataset.treeless_labels == ["Acne", "eczema", "no"]
    assert "the hierarchy is off" in caplog.text


def test_a_label_under_two_branches_is_an_error(tmp_path):
    tree = tree_file(tmp_path, "benign: [nv]\nmalignant: [mel, nv]")
    with pytest.raises(InputError, match="twice, as 'benign/nv' and 'malignant/nv'"):
        load(table(tmp_path, "image,label a.png,nv"), taxonomy=tree)


def test_a_label_may_be_an_inner_node(tmp_path):
    tree = tree_file(tmp_path, "nevus: [spitz, blue]\nmelanoma: [nodular, acral]")
    path = table(tmp_path, "image,label a.png,nevus b.png,spitz c.png,melanoma")
    dataset = load(path, taxonomy=tree)
    assert by_name(dataset) == {"a": "nevus", "b": "spitz", "c": "melanoma"}
    kept = dataset.taxonomy.keep(by_name(dataset).values())
    assert kept.paths == (("nevus", "spitz"), ("nevus", "nevus"), ("melanoma",))
    assert by_name(load(path, tree=kept)) == by_name(dataset)


def test_a_given_tree_numbers_the_classes_and_is_never_changed(tmp_path):
    pictures(tmp_path, "Melanoma/a.png")
    assert load(tmp_path, tree=MODEL).taxonomy == MODEL
    pictures(tmp_path, "benign/b.png")
    with pytest.raises(InputError, match="'benign' is a branch"):
        load(tmp_path, tree=MODEL)


def test_patient_lesion_and_picture_tie_images_together_even_through_others(tmp_path):
    Image.open(picture(tmp_path / "c.png")).save(tmp_path / "copy.bmp")
    rows = "a.png,nv,P-1, b.png,mel,p-1,L c.png,mel,,L copy.bmp,mel,, x.png,nv,NA,- y.png,nv,NA,-"
    dataset = load(table(tmp_path, f"image,label,patient_id,lesion_id {rows}"))
    groups = by_name(dataset, "group")
    assert len({groups[name] for name in ["a", "b", "c", "copy"]}) == 1
    assert len(set(groups.values())) == 3
    assert dataset.duplicates == [[tmp_path / "c.png", tmp_path / "copy.bmp"]]


def test_ids_that_tie_most_images_together_are_pointed_out(tmp_path, caplog):
    rows = " ".join(f"{n}.png,nv,1" for n in range(21))
    load(table(tmp_path, f"image,label,lesion_id {rows}"))
    assert "21 images are tied" in caplog.text


def test_a_supplied_split_that_leaks_is_mended_and_its_test_set_kept(tmp_path, caplog):
    picture(tmp_path / "twin.png", like="t")
    rows = "t.png,nv,1,test twin.png,nv,2,train kin.png,nv,1,val v.png,nv,3,Validation"
    path = table(tmp_path, f"image,label,lesion_id,split {rows} w.png,nv,3,train a.png,nv,4,train")
    dataset = load(path)
    assert by_name(dataset, "split") == {"t": "test", "v": "val", "a": "train"}
    assert set(reasons(dataset)) == {"twin", "kin", "w"}
    assert "taken out of train to mend a leak" in caplog.text


def test_a_row_with_no_split_among_rows_with_one_is_left_out(tmp_path):
    path = table(tmp_path, "image,label,split a.png,nv,train b.png,nv,test c.png,nv,")
    assert list(reasons(load(path, max_left_out=0.5))) == ["c"]


def test_one_picture_under_two_labels_is_left_out_and_a_repeated_row_counts_once(tmp_path):
    picture(tmp_path / "b.png", like="a")
    path = table(tmp_path, "image,label a.png,nv b.png,mel c.png,nv c.png,nevus")
    dataset = load(path, max_left_out=1)
    assert [sample.path.stem for sample in dataset.samples] == ["c"]
    assert reasons(dataset)["a"] == reasons(dataset)["b"] == "the same image is labelled mel and nv"


def test_rows_with_no_site_form_one_of_their_own(tmp_path):
    dataset = load(table(tmp_path, "image,label,site a.png,nv,x b.png,nv,"))
    assert by_name(dataset, "site") == {"a": "x", "b": "unnamed"}


def test_the_split_depends_on_neither_row_order_nor_place(tmp_path):
    rows = [f"{n}.png,{'nv' if n % 3 else 'mel'},{n // 2}" for n in range(40)]
    here = load(table(tmp_path / "here", " ".join(["image,label,lesion_id", *rows])))
    there = load(table(tmp_path / "there", " ".join(["image,label,lesion_id", *rows[::-1]])))
    assert [sample[1:] for sample in here.samples] == [sample[1:] for sample in there.samples]
    assert by_name(load(tmp_path / "here", split_seed=1), "split") != by_name(here, "split")


def test_scoring_takes_all_rows_or_the_supplied_test_rows(tmp_path):
    path = table(tmp_path, "image,label a.png,nv b.png,Melanoma c.png,bcc")
    dataset = load(path, tree=MODEL, scoring=True)
    assert by_name(dataset, "split") == {"a": "test", "b": "test"}
    assert reasons(dataset) == {"c": "the model was not trained on its class"}
    with pytest.raises(InputError, match="'bcc' is not in the taxonomy"):
        load(path, tree=MODEL)
    table(tmp_path, "image,label,split a.png,nv,train b.png,mel,test")
    assert by_name(load(path, tree=MODEL, scoring=True), "split") == {"a": "train", "b": "test"}
    table(tmp_path, "image,label,split a.png,nv,train b.png,mel,val")
    with pytest.raises(InputError, match="no usable test image"):
        load(path, tree=MODEL, scoring=True)
