"""Columns and folders that would leak patients or lose a given split if they went unused."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from hyperderm.data.sources.columns import Chosen, column_key, naming_option
from hyperderm.data.sources.discovery import Tables
from hyperderm.data.sources.folders import folders_of, name_at
from hyperderm.data.sources.listing import Listing, Row, are_splits
from hyperderm.progress import log
from hyperderm.settings.schema import Column
from hyperderm.storage.text_files import PLACEHOLDERS, name_key

# Headings are matched without spaces, punctuation or accents.
_PATIENT = (
    "pat|pt|ptnt|pati?ente?n?s?|pa[cz]i?ent[eaius]?|pacjenta?|doente|utente|potila[sa]n?|hasta"
    "|beteg|pasie?nt?|ασθεν(ης|ους|η)|пациента?|患者|病人|환자|subj(ect)?|sujet|sujeto|soggetto"
    "|participante?|teilnehmer|proband(en)?|person(en)?|individual|client|case|fall|caso?"
)
_NUMBER = (
    "(uu|gu|u)?idx?|no|nr|nbr|nro|num|n[uo]m+e?ro?|number|n|[ck]ode?|c[oó]di(go|ce)|key|ref(erence)?|index"
    "|identif\\w*|kennung|ziffer|name?|naam|nom(e|bre)?|hash(ed)?|pseudonym|initials|szam"
    "|номер|код|编号|号|番号|번호|αριθμος|κωδικος"
)
_FILLER = (
    "d[eoiu]l?|of|the|unique|anon\\w*?|pseudo|study|local|internal|hospital|clinic|dicom|new|old"
    "|orig(inal)?|encrypted|source"
)
_RECORD = (
    "pid|ptid|mrn|e?mpi|ssn|nhs|nhi|chi|urn|uhid|bsn|ahv|svnr|kvnr|nhc|ipp|nip|nir|cpf|cpr|dni"
    "|pesel|hetu|medicalrecord|socialsecurity|codicefiscale|prontuario|historia(clinica)?|dossier"
    "|cartella(clinica)?|versicherten|pseudonym|fodselsnummer|rodnecislo|usubjid"
    "|病历号|病案号|住院号|门诊号|カルテ番号"
)
_PATIENT_HEADING = re.compile(
    f"({_NUMBER}|{_FILLER})*({_PATIENT}|{_RECORD})({_NUMBER}|{_FILLER}|{_RECORD})*"
    "|(hospital|chart|record|unit|insurance)(no|nr|num|number)"
)
_ID_HEADING = re.compile(
    f"({_NUMBER}|{_FILLER}|record|accession|encounter|visit|exam|kurzel|dob|birthdate|mr|epd|donor"
    "|dateofbirth|geburtsdatum|surname|last|full|family|nach|lesione?|lasions?|mole|group)+"
)
"""These are ids only if their values repeat in many small groups."""
_NO_ID_HEADING = re.compile(
    "icd|snomed|diagnos|stage|tnm|date|datum|time|year|size|width|height|pixel|byte|zip|post|plz"
    "|fold|batch|camera|device|model|serial|doctor|physician|reader|rater|annotator|user|arzt"
)
_ID = re.compile(
    r"[^\W\d_]{1,10}[-_ /]?[a-z]?\d[\w/-]*|(?!(19|20)\d\d[01]\d[0-3]\d$)(0\d{2,}|\d{5,})"
    r"|(?=.*\d)[\da-f-]{16,}|\d{3} \d{3} \d{4}",
    re.I,
)
_PATIENT_FOLDER = re.compile(f"({_PATIENT}|{_RECORD}|p)({_NUMBER})?\\d+")
_FLAGS = {"yes", "no", "y", "n", "true", "false", "ja", "nein"}
_MANY = 5
_MOST_IMAGES_A_PATIENT = 30


def unused_columns(listing: Listing, tables: Tables, chosen: Chosen) -> str | None:
    """What to say of the first column that looks like the patients' ids or the split."""
    in_use = {column_key(name) for names in listing.headings.values() for name in names}
    unused = {
        name: cells for name, cells in listing.columns.items() if column_key(name) not in in_use
    }
    if "split" not in chosen and not any(row.split for row in listing.rows):
        for name, cells in unused.items():
            if are_splits(cells):
                return _split_advice(f"The column {name!r}", name)
    if "patient_id" in chosen or any("patient_id" in each.chosen for each in tables.labelled):
        return None
    is_known = tables.are_known
    by_heading = (n for n in unused if _is_patient_heading(n))
    for name in by_heading:
        if _lacks_patients(unused[name], listing.rows):
            return _advice(f"The column {name!r} looks like a patient's id and is", name)
    for name, cells in () if is_known else unused.items():
        if _repeats_like_ids(name, cells, listing.rows) and _lacks_patients(cells, listing.rows):
            return _advice(
                f"The values of the column {name!r} look like patients' ids and are", name
            )
    if is_known or any(row.patient for row in listing.rows):
        return None
    for file, error in tables.unread.items():
        for name in (n for n in error.header if _is_patient_heading(n)):
            return (
                f"{file} has the column {name!r}, but names no images. Add the patients to a table "
                f"that does, or go without them: {naming_option('patient_id', '')}"
            )
    return None


def unused_folders(listing: Listing, root: Path, tables: Tables, chosen: Chosen) -> str | None:
    """What to say of a level of folders that looks like the split, or like the patients."""
    rows = [row for row in listing.rows if row.label.names]
    lacks_split = "split" not in chosen and not any(row.split for row in rows)
    lacks_ids = "patient_id" not in chosen and not any(row.patient or row.lesion for row in rows)
    if tables.are_known or not (lacks_split or lacks_ids):
        return None
    sizes = Counter(folders_of(row.path, root) for row in rows)
    classes = {name_key(name) for row in rows for name in row.label.names}
    for level in range(1, min(9, max(map(len, sizes), default=0)) + 1):
        counts: Counter[str] = Counter()
        for folders, size in sizes.items():
            counts[name_at(folders, level)] += size
        if (column := f"folder_{level}") in listing.columns:
            continue
        names = [name for name in counts if name_key(name) not in classes]
        if lacks_split and are_splits(names):
            return _split_advice(f"The level of folders with {max(names)!r} in {root}", column)
        ids = [name for name in names if _PATIENT_FOLDER.fullmatch(_plain(name))]
        numbered = list(filter(_is_id, names))
        # A table's pictures may lie in numbered folders only to keep each folder small.
        are_small = sum(counts[n] for n in numbered) <= _MOST_IMAGES_A_PATIENT * len(numbered)
        if len(numbered) >= _MANY and (are_small or not tables.labelled):
            ids = numbered
        if lacks_ids and len(ids) > 1 and any(counts[name] > 1 for name in ids):
            subject = f"Folders such as {min(ids)!r} in {root} look like patients and are"
            return _advice(subject, column)
    return None


def say_grouping(listing: Listing) -> None:
    def named(column: Column) -> str:
        return f"{column.removesuffix('_id')} ({', '.join(map(repr, listing.headings[column]))})"

    has_lesions = any(row.lesion for row in listing.rows)
    if any(row.patient for row in listing.rows):
        also = f" and by {named('lesion_id')}" if has_lesions else ""
        log.info("Grouping the images by %s%s.", named("patient_id"), also)
    elif has_lesions:
        log.info("Grouping the images by %s. Found no patient column.", named("lesion_id"))
    else:
        log.info("Found no patient or lesion column, so only twin pictures are kept together.")


def _advice(subject: str, name: str) -> str:
    return (
        f"{subject} not in use, so one patient could be in both training and test. Group with "
        f"{naming_option('patient_id', name)}, or turn this off with "
        f"{naming_option('patient_id', '')}"
    )


def _split_advice(subject: str, name: str) -> str:
    return (
        f"{subject} looks like a split and is not in use. Use it with "
        f"{naming_option('split', name)}, or turn it off with {naming_option('split', '')}"
    )


def _plain(heading: str) -> str:
    letters = unicodedata.normalize("NFKD", column_key(heading)[:40].replace("ø", "o"))
    return unicodedata.normalize("NFC", "".join(c for c in letters if not unicodedata.combining(c)))


def _is_patient_heading(heading: str) -> bool:
    return heading != "pT" and bool(_PATIENT_HEADING.fullmatch(_plain(heading)))  # pT is a stage.


def _is_id(name: str) -> bool:
    if name.isdigit():
        return not re.fullmatch(r"(19|20)\d\d([01]\d[0-3]\d)?", name)
    return bool(_ID.fullmatch(name)) and not re.match("batch|part|fold|chunk|shard|im", name, re.I)


def _lacks_patients(cells: Sequence[str], rows: Sequence[Row]) -> bool:
    """Whether the column has values, and mostly for rows that have no patient."""
    values = {cell for cell in set(cells) if name_key(cell) not in PLACEHOLDERS | _FLAGS}
    known = [bool(row.patient) for cell, row in zip(cells, rows, strict=True) if cell in values]
    return 2 * sum(known) < len(known)


def _repeats_like_ids(heading: str, cells: Sequence[str], rows: Sequence[Row]) -> bool:
    """Many small groups of equal values, some of which join what no lesion id joins."""
    values = set(cells) - {""}
    if not max(_MANY, len(cells) / _MOST_IMAGES_A_PATIENT) <= len(values) < len(cells):
        return False
    if not _ID_HEADING.fullmatch(_plain(heading)) and (
        _NO_ID_HEADING.search(_plain(heading))
        or sum(bool(_ID.fullmatch(value)) for value in values) < 0.9 * len(values)
    ):
        return False
    lesions = defaultdict(set)
    for cell, row in zip(cells, rows, strict=True):
        if cell:
            lesions[cell].add(row.lesion or row.path)
    return any(
        len(each) > 1 and name_key(cell) not in PLACEHOLDERS for cell, each in lesions.items()
    )
