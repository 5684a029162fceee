"""Tiny data sets, written as a clinic might."""

import zipfile
import zlib
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

from hyperderm.data import Frame, Sample, load_dataset
from hyperderm.settings.schema import DataSettings

FRAME = Frame(16, 16)


def picture(path, like=None):
    """Write noise that depends only on the file's stem, or on `like`."""
    rng = np.random.default_rng(zlib.crc32((like or path.stem).encode(errors="replace")))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(path)
    return path


def pictures(folder, names):
    return [picture(folder / name) for name in names.split()]


def table(folder, text, name="labels.csv"):
    """Write a table, given with one row a word, and a picture for each `.png` in its first cell."""
    rows = text.split()
    for row in rows:
        if (image := row.split(",")[0]).endswith(".png") and not (folder / image).exists():
            picture(folder / image)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("\n".join(rows) + "\n")
    return folder / name


def load(data, *, tree=None, scoring=False, history=None, **settings):
    return load_dataset(
        DataSettings(data=data, **settings),
        FRAME,
        taxonomy=tree,
        purpose="scoring" if scoring else "training",
        history=history,
    )


def by_name(dataset, field="label"):
    return {sample.path.stem: getattr(sample, field) for sample in dataset.samples}


def reasons(dataset):
    return {item.path.stem: item.reason for item in dataset.left_out}


def sample(number, label="nv", group=None, site="", split="train"):
    name = str(number)
    return Sample(Path(f"/{name}.png"), label, name, str(group or f"own {name}"), site, split, name)


def workbook(path, **sheets):
    """The least that is an xlsx file. Python numbers become number cells."""

    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    base = "http://schemas.openxmlformats.org"
    listed = related = ""
    with zipfile.ZipFile(path, "w") as archive:
        for n, (name, rows) in enumerate(sheets.items(), start=1):
            listed += f'<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>'
            related += (
                f'<Relationship Id="s{n}" Target="worksheets/{n}.xml" '
                f'Type="{base}/officeDocument/2006/relationships/worksheet"/>'
            )
            content = "".join(
                f'<row r="{r}">'
                + "".join(cell(value, f"{chr(65 + c)}{r}") for c, value in enumerate(row))
                + "</row>"
                for r, row in enumerate(rows, start=1)
            )
            sheet = f"<worksheet><sheetData>{content}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/{n}.xml", sheet)
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{base}/officeDocument/2006/relationships">'
            f"<sheets>{listed}</sheets></workbook>",
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{related}</Relationships>")
        archive.writestr(
            "_rels/.rels",
            '<Relationships><Relationship Id="w" Target="xl/workbook.xml" '
            f'Type="{base}/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
    return path
