"""What a report is made of, and how it becomes a file. All text is escaped on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hyperderm.storage.files import write_atomically


class Cell(NamedTuple):
    text: str
    detail: str = ""
    """Smaller, below the text: a count, a spread or an interval."""
    shade: float = 0
    """From 0 to 1."""


class Row(NamedTuple):
    name: str
    cells: Sequence[Cell]
    bold: bool = False


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    """The first is over the rows' names."""
    rows: Sequence[Row]
    caption: str = ""


class Picture(NamedTuple):
    name: str
    """Of its own file, without the suffix."""
    title: str
    svg: str
    caption: str


class Facts(NamedTuple):
    title: str
    facts: dict[str, str]


Block = str | Table | Picture | Facts


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    """A section with none is left out."""


@dataclass(frozen=True)
class Page:
    title: str
    answer: str
    notice: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    def write(self, path: Path, figures: Path) -> None:
        """Write the page to `path`, and each of its pictures to the folder `figures`."""
        sections = [section for section in self.sections if section.blocks]
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Picture):
                figures.mkdir(exist_ok=True)
                write_atomically(figures / f"{block.name}.svg", block.svg)
        write_atomically(
            path, _TEMPLATES.get_template("page.html").render(page=self, parts=sections)
        )


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__
