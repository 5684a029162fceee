import zipfile

import pytest

from data.builders import by_name, load, picture, pictures, reasons, table, workbook
from hyperderm.data.sources import table as limits
from hyperderm.errors import InputError

CLEAN = "image,label,lesion_id,site\nimg/007.png,nv,01,A\nimg/b.png,mel,1,A\nimg/c.png,nv,01,B\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "headings": CLEAN.replace("image,label,lesion_id,site", "Image,LABEL ,Lesion ID,Site"),
    "labels": CLEAN.replace("nv", "Nevus", 1).replace("mel", " MEL"),
    "sites": CLEAN.replace("1,A\nimg/c", "1,a\nimg/c"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "title": "Skin clinic; images, 2024\nFile,export 3\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "no extension": CLEAN.replace(".png", ""),
    "names only": CLEAN.replace("img/", "").replace("b.png", "B.PNG"),
    "zeros dropped": CLEAN.replace("img/007.png", "7"),
    "windows paths": CLEAN.replace("img/", "C:\\Users\\x\\img\\"),
    "whole numbers with a point": CLEAN.replace("img/007.png", "7.0").replace(",1,", ",1.0,"),
    "total": CLEAN + "Total,3,,\n",
    "header again": CLEAN.replace("img/c", "image,label,lesion_id,site\nimg/c"),
    "notes": CLEAN.replace("site", "site,notes").replace("01,A", '01,A,"two\nlines, quoted"'),
}


@pytest.fixture
def clean(tmp_path):
    return load(table(tmp_path, CLEAN))


def test_a_clean_table(clean):
    assert by_name(clean) == {"007": "nv", "b": "mel", "c": "nv"}
    assert by_name(clean, "lesion") == {"007": "01", "b": "01", "c": "01"}
    assert by_name(clean, "site") == {"007": "A", "b": "A", "c": "B"}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_same_samples(tmp_path, clean, form):
    (tmp_path / "saved.csv").write_bytes(SAVED[form].encode())
    saved = load(tmp_path / "saved.csv")
    assert (saved.samples, saved.left_out) == (clean.samples, [])


def test_a_workbook_gives_the_same_samples(tmp_path, clean):
    rows = [["Clinic list"], [], ["Image", "Label", "Lesion ID", "Site"]]
    rows += [[7, "nv", "01", "A"], ["b", "mel", 1, "A"], [], ["c", "nv", "01", "B"]]
    path = workbook(tmp_path / "list.xlsx", notes=[["Read me"]], empty=[], cases=rows)
    assert load(path).samples == clean.samples


def test_a_workbooks_faults_are_named(tmp_path):
    rows = [[], [], ["image", "label"], ["a", "nv"], [], ["b", "melanomma"]]
    with pytest.raises(InputError, match="row 6: the label 'melanomma'"):
        load(workbook(tmp_path / "a.xlsx", cases=rows))
    with pytest.raises(InputError, match="'one' and 'two' both list images"):
        load(workbook(tmp_path / "a.xlsx", one=rows, two=rows))
    (tmp_path / "a.xlsx").write_text("image,label")
    with pytest.raises(InputError, match="as a workbook"):
        load(tmp_path / "a.xlsx")


def test_a_workbook_with_a_cell_in_a_far_corner_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/1.xml", '<c r="Z1"></c><c r="XFD1048576"><v>1</v></c>')
    with pytest.raises(InputError, match="1,048,576 rows by 16,384 columns"):
        load(tmp_path / "a.xlsx")


def test_the_user_names_the_columns(tmp_path):
    path = table(tmp_path, "Foto,Befund,Pat,site,Alter a.png,nv,1,arm,40 b.png,mel,1,leg,50")
    columns = {"image": "foto", "label": "Befund", "patient_id": "Pat", "site": ""}
    dataset = load(path, columns=columns)
    assert by_name(dataset) == {"a": "nv", "b": "mel"}
    assert len({(sample.group, sample.site) for sample in dataset.samples}) == 1
    assert dict(zip(by_name(dataset), dataset.column("alter"), strict=True)) == {
        "a": "40",
        "b": "50",
    }
    with pytest.raises(InputError, match="did you mean 'Alter'"):
        dataset.column("alt")
    with pytest.raises(InputError, match=r"no column 'sex'; it has .*'Befund'"):
        dataset.column("sex")
    for column, typo, meant in [
        ("image", "Fotto", "Foto"),
        ("label", "Befnd", "Befund"),
        ("patient_id", "Patt", "Pat"),
    ]:
        with pytest.raises(InputError, match=f"no column '{typo}'; did you mean '{meant}'"):
            load(tmp_path, columns=columns | {column: typo})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("foto,label a.png,nv", "no image column .it has 'foto', 'label'"),
        ("image,befund a.png,nv", "no label column"),
        ("image,dx,diagnosis a.png,nv,mel", "both 'dx' and 'diagnosis'"),
        ("image,label,Label a.png,nv,mel", "two different columns"),
        ("image,label a.png,nv b.png,nevus,blue", "row 3 has more cells"),
        ('image,label,x a.png,nv,"big b.png,nv,y', "row 2: a quote is not closed"),
        ('image,label,x a.png,nv,"big b.png,nv,y c.png,nv,"z"', "row 2: a quote is not closed"),
        ("image,label,split a.png,nv,train b.png,nv,tset", "row 3: the split 'tset'"),
        ("image,label", "lists no images"),
    ],
)
def test_an_ambiguous_table_names_the_file_the_row_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        load(table(tmp_path, text))


def test_a_name_that_fits_two_different_files_is_an_error(tmp_path):
    pictures(tmp_path, "one/a.png two/a.png")
    path = table(tmp_path, "image,label a,nv")
    assert len(load(path).samples) == 1
    picture(tmp_path / "two/a.png", like="another")
    with pytest.raises(InputError, match=r"row 2: 'a' could be .*one/a.png or .*two/a.png"):
        load(path)


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    pictures(tmp_path, "one/a.png b.png")
    path = table(tmp_path, "image,label two/a,nv b.jpg,nv c.png,nv")
    assert reasons(load(path, max_left_out=1)) == {"a": "missing", "b": "missing"}


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_TABLE_BYTES", 20), ("MAX_ROWS", 2), ("MAX_COLUMNS", 3)]
)
def test_a_table_over_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=r"labels\.csv (is|has) over"):
        load(table(tmp_path, CLEAN))
