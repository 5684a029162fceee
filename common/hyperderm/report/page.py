"""What a report is made of, and how it becomes a file. All text is escaped on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hyperderm.storage.files import write_atomically

_COLUMNS_THAT_FIT = 5


class Cell(NamedTuple):
    text: str
    detail: str = ""
    """Smaller, below the text, a line each: a count, a spread or an interval."""
    shade: float = 0
    """From 0 to 1."""
    bold: bool = False
    is_prose: bool = False
    """Words, which may wrap, and not a figure."""


class Row(NamedTuple):
    name: str
    cells: Sequence[Cell]
    bold: bool = False
    detail: str = ""
    """Smaller, below the name."""


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    """The first is over the rows' names."""
    rows: Sequence[Row]
    caption: str = ""

    def in_parts(self) -> Iterator["Table"]:
        """A few columns at a time, for a table with one for each site."""
        subject, *headings = self.headings
        for start in range(0, len(headings), _COLUMNS_THAT_FIT):
            part = slice(start, start + _COLUMNS_THAT_FIT)
            yield Table(
                f"{self.title}, continued" if start else self.title,
                [subject, *headings[part]],
                [row._replace(cells=row.cells[part]) for row in self.rows],
                self.caption if part.stop >= len(headings) else "",
            )


class Tile(NamedTuple):
    """A part of a drawing that stands on its own, in points from the top left."""

    x: float
    y: float
    width: float
    height: float


class Drawing(NamedTuple):
    svg: str
    tiles: Sequence[Tile]
    """A narrow window shows them one below the other."""
    smallest_font: float
    """In points. The page shrinks a drawing only as far as this stays readable."""


class Picture(NamedTuple):
    name: str
    """Of its own file, without the suffix."""
    title: str
    drawing: Drawing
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
                write_atomically(figures / f"{block.name}.svg", block.drawing.svg)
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
