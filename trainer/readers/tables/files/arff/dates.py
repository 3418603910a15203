"""Reading ARFF's dates, whose formats are patterns of Java's `SimpleDateFormat`."""

import re
from datetime import UTC, datetime

from layers.errors import InputError

PATTERN_PART = re.compile(r"'(?:[^']|'')+'|''|([A-Za-z])\1*|.")
DIRECTIVES = {
    "yy": "%y",
    "y": "%Y",
    "MMM": "%b",
    "MMMM": "%B",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "EEEE": "%A",
    "E": "%a",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "z": "%z",
    "Z": "%z",
    "X": "%z",
}
"""Python's directive for a run of one letter: under the whole run if its length matters, or else under the letter."""
UNIVERSAL_TIME = re.compile(r"(UTC|GMT)(?P<sign>[+-])?")


def translate_pattern(pattern: str) -> str:
    """Translate a Java date pattern into a format for `strptime`.

    >>> translate_pattern("dd MMM yyyy 'at' HH:mm")
    '%d %b %Y at %H:%M'
    """
    parts = []
    for found in PATTERN_PART.finditer(pattern):
        text, letter = found[0], found[1]
        if letter is None:
            literal = text[1:-1] if len(text) > 2 else text
            parts.append(literal.replace("''", "'").replace("%", "%%"))
        elif (directive := DIRECTIVES.get(text) or DIRECTIVES.get(letter)) and directive not in parts:
            parts.append(directive)
        else:
            fix = "declare the attribute a `string`; to read it as dates, make it a `date` in `data.types`"
            raise InputError(f"the `{text}` of the date format `{pattern}` cannot be read", fix=fix)
    return "".join(parts)


def parse_date(text: str, format: str | None) -> datetime | None:
    """Parse a date by a `strptime` format, or else as ISO 8601. None if it does not fit. A zoned time comes in UTC."""
    try:
        if format is None:
            moment = datetime.fromisoformat(text)
        else:
            if "%z" in format:
                text = UNIVERSAL_TIME.sub(lambda found: found["sign"] or "+0000", text)
            moment = datetime.strptime(text, format)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
