"""The two ways a command fails, each told in one line with the cause and the cure."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from textwrap import shorten
from typing import NoReturn

_MOST_LISTED = 30
_NO_MEMORY = re.compile(
    "out of memory|allocate memory|memory allocation|bad_alloc|map segment|start new thread", re.I
)


class InputError(Exception):
    """The user's files, settings or arguments are at fault. Exit status 2."""


class RunError(Exception):
    """The input was fine and the work could not be finished. Exit status 1."""


def refuse(problem: str) -> NoReturn:
    raise InputError(problem)


class UnreadableImage(Exception):
    """One file gives no picture, and the command goes on without it. The message is the reason."""


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch, the decoders, the loader and the system each say so in their own way."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: a close choice, or else all of a few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"; did you mean {by_folded[close[0]]!r}?"
    if 0 < len(by_folded) <= _MOST_LISTED:
        return f"; it has {', '.join(map(repr, by_folded.values()))}."
    return "."


def first_line(error: BaseException) -> str:
    """Enough of a library's error to stand inside one of ours."""
    return shorten(str(error).strip().partition("\n")[0], 200) or type(error).__name__
