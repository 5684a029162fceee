"""A flat taxonomy for classes that have no tree yet, for the user to edit."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import yaml

_INSTRUCTIONS = """\
# Group these classes into branches, then give this file with --taxonomy. For example:
#
#   benign:
#     melanocytic: [nevus]
#   malignant: [melanoma, mcc = Merkel cell carcinoma]
#
# What follows an equals sign is what pages call that class.
# As it stands the tree is flat: it trains, with the hierarchy off.
"""


def write_starter(labels: Sequence[str], folder: Path) -> Path:
    """Write the starter into `folder` under a name that is free, unless it is there already."""
    text = _INSTRUCTIONS + yaml.safe_dump(list(labels), allow_unicode=True)
    for number in count(1):
        path = folder / ("taxonomy.yaml" if number == 1 else f"taxonomy-{number}.yaml")
        try:
            with path.open("xb") as file:
                file.write(text.encode())
            break
        except FileExistsError:
            if path.is_file() and path.read_bytes() == text.encode():
                break
    return path
