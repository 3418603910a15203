"""Splitting a line of ARFF into its values, with Weka's quotes, escapes and comments."""

import re

from layers.errors import InputError

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
WORD = r"""[^\s,{}%'"][^\s,{}%]*+"""
PIECE = re.compile(rf"""\s*+({QUOTED}|{WORD}|%.*|[,{{}}'"])""")
"""One piece of a line: a quoted value, a word, a comment, a comma or a brace, or else a quote that never closes."""
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*|[0-3][0-7]{2}|[0-7]{1,2}|.)")
CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
MISSING = "?"


def split_pieces(text: str) -> list[str]:
    """Split a line into values, commas and braces, and drop its comment. Values keep their quotes."""
    pieces: list[str] = PIECE.findall(text.rstrip())
    if pieces and pieces[-1].startswith("%"):
        pieces.pop()
    if "'" in pieces or '"' in pieces:
        fix = r"close it, and write a quote inside a value as `\'` and a line break as `\n`"
        raise InputError("a quote opens a value but does not close it", fix=fix)
    return pieces


def split_at_commas(pieces: list[str]) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for piece in pieces:
        if piece == ",":
            groups.append([])
        elif piece in ("{", "}"):
            raise InputError(f"a `{piece}` is out of place", fix="put a value that holds one in quotes")
        else:
            groups[-1].append(piece)
    return groups


def is_quoted(piece: str) -> bool:
    return piece.startswith(("'", '"'))


def read_value(pieces: list[str]) -> str | None:
    r"""Read what stands between two commas. Nothing, or a `?` without quotes, is a missing value.

    >>> [read_value(pieces) for pieces in (["?"], ["'?'"], ["New", "York"], [r"'it\'s'"])]
    [None, '?', 'New York', "it's"]
    """
    if len(pieces) == 1:
        return None if pieces[0] == MISSING else unquote(pieces[0])
    if any(map(is_quoted, pieces)):
        fix = r"put a comma between two values, and write a quote inside a value as `\'`"
        raise InputError("a quoted value has other text beside it", fix=fix)
    return " ".join(pieces) or None


def unquote(piece: str) -> str:
    if not is_quoted(piece):
        return piece
    return ESCAPE.sub(_read_escape, piece[1:-1]) if "\\" in piece else piece[1:-1]


def _read_escape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1 and code.startswith("u"):  # Java writes a character beyond U+FFFF as two escapes
        return bytes.fromhex(code[1:].replace("\\u", "")).decode("utf-16-be", "replace")
    return chr(int(code, 8)) if code[0] in "01234567" else CONTROLS.get(code, code)
