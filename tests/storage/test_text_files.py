import pytest

from hyperderm.errors import InputError
from hyperderm.storage.text_files import (
    MAX_YAML_BYTES,
    from_spreadsheet_text,
    name_key,
    parse_yaml,
    read_text,
    read_yaml,
    spreadsheet_text,
)


def test_scalars_stay_as_typed():
    content = parse_yaml("no: [no, 007, 1e-3, 1:30, 2024-01-02, 'null']\na:\nb: ~\nc: null", "x")
    typed = ["no", "007", "1e-3", "1:30", "2024-01-02", "null"]
    assert content == {"no": typed, "a": None, "b": None, "c": None}


def test_a_file_from_windows_reads_the_same(tmp_path):
    (tmp_path / "a.yaml").write_bytes(b"\xef\xbb\xbf---\r\nlr:\xc2\xa01e-3  # tuned\r\n")
    assert read_yaml(tmp_path / "a.yaml") == {"lr": "1e-3"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("note", ["µ", "5 µm", "ü", "Müller", "Genève", "Nævus", "5 €", "37 °C"])
def test_one_odd_letter_is_read_right_in_each_of_excels_encodings(tmp_path, encoding, note):
    for rows in (0, 30_000):
        text = "image,label,notes\n" + "a.jpg,nv,\n" * rows + f"b.jpg,mel,{note}\n"
        (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
        assert read_text(tmp_path / "a.csv", 10**6) == text


def test_own_keys_win_over_merged_ones():
    assert parse_yaml("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", "x")["b"] == {"x": "1", "y": "2"}


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ("a: 1\nb:\n\tc: 2", "line 3"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("a: \0", "control characters"),
        (ALIAS_BOMB, "expands to more than"),
        ("&a [*a]", "expands to more than"),
        ("[" * 100_000, "nested more than"),
    ],
    ids=["twice", "tab", "documents", "binary", "aliases", "loop", "deep"],
)
def test_a_mistake_is_one_line_that_names_the_file(text, message):
    with pytest.raises(InputError, match=f"^a.yaml.*{message}") as raised:
        parse_yaml(text, "a.yaml")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"#" * (MAX_YAML_BYTES + 1), "limit of 1 MB"), (bytes(range(256)), "is not text")],
    ids=["large", "encoding"],
)
def test_a_file_that_is_not_small_text_is_refused(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "a.yaml")


def test_spellings_of_a_name_share_a_key_and_other_names_do_not():
    assert len({name_key(name) for name in ["Soft-Tissue", " soft_tissue", "SOFT\xa0 TISSUE"]}) == 1
    assert name_key("CD30+") != name_key("CD30-") != name_key("CD30")


@pytest.mark.parametrize("cell", ["=1+1", "+x", "-2", "@A1", " =1", "\t=1", "'quoted"])
def test_a_formula_stays_text_and_comes_back(cell):
    assert spreadsheet_text(cell) == f"'{cell}"
    assert from_spreadsheet_text(spreadsheet_text(cell)) == cell
