"""Numbers as people write them: with marks, currencies and units, or as durations."""

import polars as pl

from trainer.data.column_types import Number

CURRENCY_SIGN = r"(?:\b[A-Z]{1,3}\$|\p{Sc})"
CURRENCY_CODES = (
    *("AED", "ARS", "AUD", "BDT", "BGN", "BRL", "CAD", "CHF", "CLP", "CNY", "COP", "CZK", "DKK", "EGP"),
    *("EUR", "GBP", "HKD", "HUF", "IDR", "ILS", "INR", "JPY", "KES", "KRW", "MXN", "MYR", "NGN", "NOK"),
    *("NZD", "PEN", "PHP", "PKR", "PLN", "RMB", "RON", "RUB", "SAR", "SEK", "SGD", "THB", "TRY", "TWD"),
    *("UAH", "USD", "VND", "ZAR", "Rs.", "Rs", "Rp", "RM", "kr.", "kr", "Fr."),
)
"""The only letters that count as a unit when they stand before a number. `PC 17599`, for example, is a label."""
LOOKALIKES = {"\u2212": "-", "\u2013": "-"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,"}
"""The ASCII for typeset minus signs, and for the full-width characters of East Asian keyboards."""
GROUPED_BY_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
EXPONENTS = {"k": "e3", "m": "e6", "mn": "e6", "b": "e9", "bn": "e9", "t": "e12"}
ABBREVIATION = r"([kKMBTmb]| ?(?:[mb]n|[MB]n?))(\)?)$"

CLOCK = (
    r"(?i)^(?:(?<days>-?\d+) days?,? \+?)?(?<minus>-)?(?<first>\d+):(?<second>[0-5]\d)(?::(?<third>[0-5]\d))?"
    r"(?:[.,](?<fraction>\d+))?\s?(?:(?<half>[ap])\.?m\.?)?$"
)
SECONDS_IN = {
    "w|(?i:wks?|weeks?)": 604_800,
    "d|(?i:days?)": 86_400,
    "h|(?i:hrs?|hours?)": 3_600,
    "m|(?i:mins?|minutes?)": 60,
    "s|(?i:secs?|seconds?)": 1,
    "ms": 1e-3,
    "[uµ]s": 1e-6,
    "ns": 1e-9,
}
SPELT_DURATION = (
    "^-?" + "".join(rf"(?:(\d+(?:\.\d+)?) ?(?:{unit}),? ?(?:and )?)?" for unit in SECONDS_IN) + "$"
)
ISO_DURATION = r"^-?P(\d+W)?(\d+D)?(T([\d.]+[HMS])+)?$"


def read_numbers(cells: pl.Series, type: Number) -> dict[str, pl.Series]:
    """Read cells as numbers twice, once with each decimal mark. Other cells become null.

    >>> readings = read_numbers(pl.Series(["1,234", "(2.5)"]), Number())
    >>> {mark: values.to_list() for mark, values in readings.items()}
    {'.': [1234.0, -2.5], ',': [1.234, None]}
    """
    plain = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if plain.null_count() == cells.null_count():
        is_pointed = cells.str.contains(".", literal=True)
        if not is_pointed.any():
            return {".": plain, ",": plain}
        grouped = cells.set((is_pointed & ~cells.str.contains(GROUPED_BY_POINT)).fill_null(False), None)
        return {".": plain, ",": grouped.str.replace(".", "", literal=True).cast(pl.Float64, strict=False)}
    cell, bare = pl.col("cell"), pl.col("bare")
    frame = cells.to_frame("cell").with_columns(bare=_strip_units(cell, type))
    scale = pl.when(cell.str.ends_with("%")).then(100).otherwise(1)
    readings = frame.select(
        (_parse(bare, decimal, thousands) / scale).alias(decimal) for decimal, thousands in (".,", ",.")
    )
    if type.clock is not None:
        readings = readings.select(pl.all().fill_null(_read_durations(cells, type.clock)))
    return {values.name: values.alias(cells.name) for values in readings}


def find_commonest_unit(cells: pl.Series) -> str | None:
    """The unit that the most cells have: a currency code before the number, or any unit after it.

    >>> find_commonest_unit(pl.Series(["EUR 5", "EUR 1.2K"])), find_commonest_unit(pl.Series(["80 km/h", "3+"]))
    ('EUR', 'km/h')
    """
    codes = "|".join(map(pl.escape_regex, CURRENCY_CODES))
    before = cells.str.extract(rf"^[-(]?({codes})\s?-?\d")
    after = cells.str.extract(r"^[^\p{L}\d]*\d[\d.,' ]*?\s?([\p{L}°][^\d]{0,9}[23]?)$")
    units = before.fill_null(after).drop_nulls().mode().sort()
    return units[0] if len(units) else None


def _strip_units(cell: pl.Expr, type: Number) -> pl.Expr:
    """Drop units, currency signs and `%`, write `K` as an exponent, and write every minus as a leading hyphen."""
    if type.unit is not None:
        unit = pl.escape_regex(type.unit)
        if len(type.unit) > 2 and type.unit.endswith("s"):
            unit += "?"  # `1 year` among `2 years`
        cell = cell.str.replace(rf"^([-(]?){unit}\s?|\s?{unit}(\)?)$", "${1}${2}")
    cell = cell.str.replace(rf"\s*{CURRENCY_SIGN}\s*|\s*%$", "").str.replace_many(LOOKALIKES)
    if type.abbreviated:
        letters = cell.str.extract(ABBREVIATION).str.strip_chars().str.to_lowercase()
        exponent = letters.replace_strict(EXPONENTS, return_dtype=pl.String).fill_null("")
        cell = cell.str.replace(ABBREVIATION, exponent + "${2}")
    return cell.str.replace(r"^\((.+)\)$|^(.*\d)-$", "-$1$2")


def _parse(cell: pl.Expr, decimal: str, thousands: str) -> pl.Expr:
    gap = rf"[{thousands}\s'\u2019]"
    whole = rf"\d*|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}}"  # the last counts in lakhs
    valid = cell.str.contains(rf"(?i)^[+-]?(({whole})([{decimal}]\d*)?(e[+-]?\d+)?|inf|infinity)$")
    digits = cell.str.replace_all(gap, "").str.replace(decimal, ".", literal=True)
    return pl.when(valid).then(digits.cast(pl.Float64, strict=False))


def _read_durations(cells: pl.Series, clock: str) -> pl.Series:
    """Read `1:02:03`, `2 days 01:00:00`, `7:30 pm`, `1h 20m` and `PT5M` as seconds."""

    def number(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Float64, strict=False)

    first, second, third, days = (number(pl.col(name)) for name in ("first", "second", "third", "days"))
    half = pl.col("half").str.to_lowercase()
    first = (
        pl.when(half.is_null()).then(first).otherwise(first % 12 + pl.when(half == "p").then(12).otherwise(0))
    )
    starts_with_hours = third.is_not_null() | half.is_not_null() | days.is_not_null() | (clock == "hours")
    seconds = (first * 60 + second) * pl.when(starts_with_hours).then(60).otherwise(1) + third.fill_null(0)
    seconds += number("0." + pl.col("fraction")).fill_null(0)
    seconds = pl.when(pl.col("minus").is_null()).then(seconds).otherwise(-seconds)
    on_clock = (
        cells.str.extract_groups(CLOCK)
        .struct.unnest()
        .select(days.fill_null(0) * 86_400 + seconds)
        .to_series()
    )

    from_iso = cells.str.to_lowercase().str.replace_all("[pt]", "")
    spelt = from_iso.zip_with(cells.str.contains(ISO_DURATION).fill_null(False), cells)
    amounts = [number(pl.nth(index)) * unit for index, unit in enumerate(SECONDS_IN.values())]
    total = pl.when(pl.coalesce(amounts).is_not_null()).then(pl.sum_horizontal(amounts))
    in_words = spelt.str.extract_groups(SPELT_DURATION).struct.unnest().select(total).to_series()
    return on_clock.fill_null((-in_words).zip_with(cells.str.starts_with("-").fill_null(False), in_words))
