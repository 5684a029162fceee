import csv
import io

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from hyperderm.errors import InputError
from hyperderm.taxonomy import Taxonomy, dermoscopy, read_taxonomy
from hyperderm.taxonomy.starter import write_starter
from hyperderm.taxonomy.tree import MAX_CLASSES, MAX_DEPTH

PATHS = (("benign", "nv"), ("benign", "soft", "df"), ("benign", "soft", "no"), ("mel",))
RAGGED = Taxonomy.from_paths(PATHS)


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return read_taxonomy(folder / name)


def test_distances_are_heights_of_the_lowest_common_ancestor():
    assert RAGGED.distances().tolist() == [[0, 2, 2, 3], [2, 0, 1, 3], [2, 1, 0, 3], [3, 3, 3, 0]]


def test_nodes_are_in_preorder():
    assert RAGGED.nodes == ((), ("benign",), PATHS[0], ("benign", "soft"), *PATHS[1:])


def test_a_tree_is_flat_when_all_mistakes_are_equal():
    assert not RAGGED.is_flat
    assert RAGGED.keep(["df", "no"]).is_flat


def test_leaves_that_share_a_name_keep_their_class_names_when_pruned():
    tree = Taxonomy.from_paths([("a", "other"), ("b", "Other"), ("a", "x")])
    assert tree.classes == ("a/other", "x", "b/Other")
    assert tree.resolve("other") is None
    assert tree.resolve("B:other") == "b/Other"
    assert tree.keep(["b/Other", "x"]).classes == ("x", "b/Other")


def test_labels_resolve_through_spelling_and_usual_names_in_both_directions():
    assert dermoscopy().resolve(" Basal_Cell  Carcinoma") == "bcc"
    assert dermoscopy().resolve("melanomma") is None
    tree = Taxonomy.from_paths([["Melanoma"], ["ak"], ["akiec"]])
    assert [tree.resolve(label) for label in ["MEL", "AK", "akiec"]] == ["Melanoma", "ak", "akiec"]
    assert tree.resolve("actinic keratosis") is None


def test_a_used_tree_equals_its_copy_from_json():
    RAGGED.resolve("nv")
    assert Taxonomy.model_validate_json(RAGGED.model_dump_json()) == RAGGED


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        ([], []),
        ([["a"], ["b"]], ["a"]),
        ([["a"], ["b"]], ["a", "A"]),
        ([["a"], ["a", "b"]], ["a", "b"]),
        ([["x", "a"], ["y"], ["x", "b"]], ["a", "y", "b"]),
        ([["a"] * (MAX_DEPTH + 1)], ["a"]),
        ([["a\x1b[2J"]], ["a"]),
        ([[str(n)] for n in range(MAX_CLASSES + 1)], [str(n) for n in range(MAX_CLASSES + 1)]),
    ],
)
def test_a_tree_from_elsewhere_is_checked(paths, classes):
    with pytest.raises(ValidationError):
        Taxonomy(paths=paths, classes=classes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "benign:\n  - nv\n  - soft: [df, no]\nmel:"),
        ("t.yaml", "\ufeffbenign:\r\n  nv: []\r\n  ' soft ': {df: , no: }\r\nmel: ~"),
        ("t.json", '{"benign": ["nv", {"soft": ["df", "no"]}], "mel": null}'),
        ("t.txt", "benign\nbenign:soft\n\nmel\nBenign : nv\nbenign:soft:df\nbenign:soft:no"),
        ("t.csv", "```\nbenign.,nv\nbenign,soft,df\nbenign,soft.,no\nmel\n```"),
        ("t.csv", "benign,nv\nbenign,soft,df\nbenign,soft,no\nmel,,"),
        (
            "t.csv",
            "Tree\n\nLevel 1;Level 2;Level 3\nbenign;nv;\n;;\nbenign;soft;df\nBENIGN;soft;no\nmel",
        ),
    ],
)
def test_every_way_to_write_a_tree_gives_its_leaves(tmp_path, name, text):
    assert set(read(tmp_path, name, text).paths) == set(PATHS)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "benign: [nv, bkl, NV]", "'benign/nv' is listed twice"),
        ("t.txt", "a:b\na:c\na:b", "line 3: 'a/b' is listed twice"),
        ("t.txt", "a\n  b", "line 2: indenting"),
        ("t.csv", "a,b\n,c", "row 2: a level has no name"),
        ("t.csv", "label,group\nnv,benign\ndf,benign\nbkl,benign", "last column must hold"),
        ("t.csv", "group,label,notes\nbenign,nv,checked", "'notes' is not headed like a level"),
        ("t.yaml", "nv\nmel", "holds no tree"),
        ("t.txt", ":".join("a" * 13), "1 to 12 levels"),
        ("t.txt", "\n".join(map(str, range(2001))), "1 to 2,000 classes"),
    ],
    ids=range(9),
)
def test_a_faulty_tree_names_the_file_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_the_starter_reads_back_and_never_overwrites(tmp_path):
    labels = ["no", "null", "1e3", "a: b", "Café"]
    starter = write_starter(labels, tmp_path)
    assert read_taxonomy(starter).classes == tuple(labels)
    assert write_starter(labels, tmp_path) == starter
    starter.write_text("edited")
    assert write_starter(labels, tmp_path) != starter
    assert starter.read_text() == "edited"


def test_the_built_in_tree_prunes_to_the_benchmarks(real_data):
    benchmark = read_taxonomy(real_data / "taxonomies/ham10000.yaml")
    assert dermoscopy().keep(benchmark.classes) == benchmark


@pytest.mark.parametrize(
    ("name", "classes", "nodes", "height"),
    [("fitzpatrick17k.csv", 114, 126, 3), ("isic-diagnoses.txt", 326, 418, 5)],
)
def test_large_real_trees(real_data, name, classes, nodes, height):
    tree = read_taxonomy(real_data / "taxonomies" / name)
    assert (len(tree.classes), len(tree.nodes) - 1, tree.distances().max()) == (
        classes,
        nodes,
        height,
    )


NAMES = st.sampled_from(["no", "null", "007", "1e3", "a, b", "é", "it's", '"x"', "[y]", "z #1"])
TREES = st.recursive(
    st.none(), lambda below: st.dictionaries(NAMES, below, min_size=1, max_size=4), max_leaves=12
).filter(bool)


def leaves_of(nested, above=()):
    if not nested:
        return [above]
    return [leaf for name, below in nested.items() for leaf in leaves_of(below, (*above, name))]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(nested=TREES)
def test_any_tree_reads_back_from_each_format_with_the_right_distances(tmp_path_factory, nested):
    folder, leaves = tmp_path_factory.mktemp("tree"), leaves_of(nested)
    rows = io.StringIO()
    csv.writer(rows).writerows(leaves)
    tree = read(folder, "t.yaml", yaml.safe_dump(nested, sort_keys=False))
    assert list(tree.paths) == leaves
    assert read(folder, "t.csv", rows.getvalue()) == tree
    assert read(folder, "t.txt", "\n".join(":".join(node) for node in tree.nodes[1:])) == tree
    assert [tree.resolve(name.upper()) for name in tree.classes] == list(tree.classes)

    def height(one, other):
        shared = max(depth for depth in range(len(one) + 1) if one[:depth] == other[:depth])
        return max(len(leaf) for leaf in leaves if leaf[:shared] == one[:shared]) - shared

    expected = [[height(one, other) for other in leaves] for one in leaves]
    np.testing.assert_array_equal(tree.distances(), expected)


def test_codes_and_branches_have_names_in_words():
    tree = dermoscopy()
    assert [tree.in_words(name) for name in ("mel", "NV")] == ["melanoma", "nevus"]
    assert all(len(tree.in_words(name)) > len(name) for name in tree.classes)
    assert tree.in_words("benign/melanocytic") == "benign melanocytic lesion"
    assert tree.in_words(("malignant", "melanocytic")) == "malignant melanocytic lesion"
    assert tree.in_words("melanocytic") == "melanocytic"
    other = Taxonomy.from_paths([["AK"], ["Melanoma in situ"], ["blue_nevus"]])
    assert list(map(other.in_words, other.classes)) == [
        "actinic keratosis",
        "Melanoma in situ",
        "blue nevus",
    ]


def test_no_two_classes_read_alike():
    tree = Taxonomy.from_paths([("a", "other"), ("a", "nv"), ("a", "nev"), ("b", "other")])
    expected = ["other (a)", "nevus (nv)", "nevus (nev)", "other (b)"]
    assert list(map(tree.in_words, tree.classes)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "benign = gutartig:\n  - nv = Nävus\n  - soft: [df, no]\nmel= Melanom:"),
        ("t.txt", "benign:nv = Nävus\nbenign = gutartig:soft:df\nbenign:soft:no\nmel =Melanom"),
        ("t.csv", "benign = gutartig,nv = Nävus\nbenign,soft,df\nbenign,soft,no\nmel = Melanom"),
    ],
)
def test_a_file_gives_its_own_words_and_stays_the_same_tree(tmp_path, name, text):
    tree = read(tmp_path, name, text)
    assert tree == RAGGED
    assert hash(tree) == hash(RAGGED)
    assert tree != RAGGED.keep(["nv", "mel"])
    stored = Taxonomy.model_validate_json(tree.keep(["nv", "df", "mel"]).model_dump_json())
    said = [stored.in_words(name) for name in ("benign", "nv", "df", "mel")]
    assert said == ["gutartig", "Nävus", "dermatofibroma", "Melanom"]
    assert tree.with_classes_at([("benign",)], PATHS).in_words("benign") == "gutartig"


def test_only_a_lone_equals_sign_starts_the_words(tmp_path):
    tree = read(tmp_path, "t.txt", "grade=1\ndepth >= 1 mm")
    assert tree.classes == ("grade=1", "depth >= 1 mm")
    with pytest.raises(InputError, match="line 2: 'a' is called both 'one' and 'two'"):
        read(tmp_path, "t.txt", "a = one:x\na = two:y")
