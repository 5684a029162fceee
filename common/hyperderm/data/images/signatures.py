"""Telling a file's format by its first bytes, whatever it is called."""

import re

SIGNATURE_BYTES = 132
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF or DICOM"

_SIGNATURES = {
    # First, as its 128 free bytes may hold another format's header. Old files have no marker.
    "DICOM": rb".{128}DICM|[\x02\x08]\0[\0\x01\x05\x08\x16]\0(UL|OB|CS|UI|.\0\0\0)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{13}\0\0\0",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(....){0,8}avi[fs]",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
}


def format_of(start: bytes) -> str | None:
    return next((name for name, sign in _SIGNATURES.items() if re.match(sign, start, re.S)), None)
