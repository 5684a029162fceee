"""Class folders, with or without `Train`, `Val` and `Test` above them."""

from dataclasses import replace
from pathlib import Path

from hyperderm.data.images import find_images
from hyperderm.data.sources.columns import Label
from hyperderm.data.sources.listing import Listing, Row, split_called
from hyperderm.storage.text_files import tidy
from hyperderm.taxonomy import dermoscopy


def list_class_folders(root: Path) -> Listing:
    """The first folder that is not a split gives the label; those below it do not matter."""
    paths = list(find_images(root))
    folders = [path.parts[len(root.parts) : -1] for path in paths]
    wrappers = _count_wrappers(set(folders))
    of_folder = {below: _row_for(root, below, wrappers) for below in set(folders)}
    pairs = zip(paths, folders, strict=True)
    return Listing([replace(of_folder[below], path=path) for path, below in pairs])


def _row_for(root: Path, below: tuple[str, ...], wrappers: int) -> Row:
    names = below[wrappers:]
    split = next(filter(None, map(split_called, names[:2])), None)
    classes = [name for name in names if not split_called(name)]
    if not classes:
        return Row(root, Label(problem="unlabelled: not in a class folder"), root, split=split)
    folder = root.joinpath(*below[: below.index(classes[0], wrappers) + 1])
    return Row(root, Label((tidy(classes[0]),)), folder, split=split)


def _count_wrappers(folders: set[tuple[str, ...]]) -> int:
    """How many lone folders, such as unpacking an archive leaves, stand above the real ones."""
    depth = 0
    while len(names := {below[depth] for below in folders if len(below) > depth + 1}) == 1:
        [name] = names
        beside = any(len(below) == depth + 1 for below in folders)
        if beside or split_called(name) or dermoscopy().resolve(name):
            break
        depth += 1
    return depth
