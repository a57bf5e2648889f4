"""Parse the text of a single cell as a number, a time or a date, and list the missing-value markers."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date
from statistics import median
from typing import Literal, NamedTuple

MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "<null>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
AMBIGUOUS_MARKERS = frozenset({"na", "null"})  # also North America, Namibia or a null allele
CURRENCIES = "$€£¥₹₩₽"
PADDING = " \t\r\n\0\xa0\u202f\u3000\u200b\ufeff"
_PUNCTUATION = re.compile(r"(?<=[^\W\d])[-_.,'’/ ]+(?=\w)|(?<=\d)[-_.,'’/ ]+(?=[^\W\d])|[.,]$")


def clean_text(text: str) -> str:
    """The text without surrounding whitespace, in Unicode normal form NFC."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def comparison_key(text: str) -> str:
    """A key that ignores case, spaces and punctuation between words. 1.5 and 15, or A+ and A-, stay apart."""
    return _PUNCTUATION.sub("", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


class Number(NamedTuple):
    value: float
    unit: str = ""


_MONEY = rf"[A-Z]{{0,2}}[{CURRENCIES}]|(?:USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|CAD|AUD|Rs\.?|kr\.?)(?=[-\ \d])"
# The units that may follow a number without a space. Others could be part of a code, as in seat 12A.
_ATTACHED_UNIT = r"[kmμ]?g|[kcm]?m[23]?|ml|lbs?|min|ms|[kMGT]B|kWh?|°[CF]?|[万亿]?元|万|[円원岁歳]"
_ACCOUNTING_ZERO = re.compile(rf"([{CURRENCIES}]) *-|- *([{CURRENCIES}])")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"""(?P<sign>[-+]?)\ ?(?P<money>{_MONEY}|)\ ?(?P<inner_sign>-?)
        (?P<whole>[1-9]\d{{0,2}}(?:(?:[{thousands} '’]\d{{2}})*[{thousands} '’]\d{{3}})+|\d*)
        (?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?(?P<last_sign>-?)
        (?:\ ?(?P<symbol>[%{CURRENCIES}])|\ ?(?P<unit>{_ATTACHED_UNIT})
           |\ (?P<word>[a-zA-Zμ°/łč]{{1,7}}[23]?))?""",
        re.VERBOSE | re.ASCII,
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?", re.IGNORECASE)
_MINUTES = re.compile(r"(\d{1,3}):([0-5]\d(?:[.,]\d+)?)")
HOURS, MINUTES = "h:mm", "m:ss"  # the two ways to read a time such as 58:03
_LONG_DURATION = 6  # hours; if the median h:mm:ss value is this long, 58:03 is unlikely to be minutes
_NO_DIGITS = re.compile(r"\D")


def parse_number(text: str, decimal: str, clock: str = HOURS) -> Number | None:
    """Read 1,234.5, (12), 12-, $5, 40%, "3 kg" or a time of day, which gives hours."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if ":" in text:
        if (short := _MINUTES.fullmatch(text)) and (clock == MINUTES or not short[2].isdigit()):
            return Number(int(short[1]) / 60 + float(short[2].replace(",", ".")) / 3600, MINUTES)
        return None if (hours := _parse_hours(text)) is None else Number(hours, clock)
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return Number(0.0, zero[1] or zero[2])
    bracketed = text.startswith("(") and text.endswith(")")
    match = _NUMBER[decimal].fullmatch(text[1:-1] if bracketed else text)
    if not match or not (match["whole"] or match["fraction"]):
        return None
    signs = match["sign"] + match["inner_sign"] + match["last_sign"] + "-" * bracketed
    if len(signs) > 1:
        return None
    whole = _NO_DIGITS.sub("", match["whole"])
    value = float(f"{signs}{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
    unit = match["money"] or match["symbol"] or match["unit"] or match["word"] or ""
    return Number(value / 100 if unit == "%" else value, unit)


def infer_time_unit(texts: list[str]) -> str:
    """Whether 58:03 means h:mm or m:ss in this column. Next to 1:03:24 or 59:10.5 it is minutes."""
    times = [text for text in texts if ":" in text]
    short = [match for match in map(_MINUTES.fullmatch, times) if match]
    if any(not match[2].isdigit() for match in short):
        return MINUTES
    long = [match for match in map(_CLOCK.fullmatch, times) if match and (match[3] or match[4])]
    if not short or not long or any(match[4] for match in long):
        return HOURS
    leads, hours = [int(match[1]) for match in short], [int(match[1]) for match in long]
    time_of_day = max(leads) < 24 and all(len(match[1]) == 2 for match in long)
    minutes = max(hours) < max(leads) < 60 and median(hours) < _LONG_DURATION and not time_of_day
    return MINUTES if minutes else HOURS


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_MONEY}) ", f"{unit} "))


def is_zero_padded(text: str) -> bool:
    """Whether the text is digits with a leading zero, such as 007."""
    return len(text) > 1 and text[0] == "0" and text.isdigit()


def parse_integers(texts: Sequence[str], decimal: str = ".") -> list[int] | None:
    """The texts' values, if each is a plain whole number: 2, 2.0 or +2, but not 002, 2.5 or $2."""
    values = []
    for text in texts:
        number = parse_number(text, decimal)
        if not number or number.unit or is_zero_padded(text) or number.value % 1 or abs(number.value) > 1e15:
            return None
        values.append(int(number.value))
    return values


def number_to_text(value: float) -> str:
    """The shortest spelling of a number: 2, not 2.0."""
    return repr(float(value) + 0.0).removesuffix(".0")


def _parse_hours(text: str) -> float | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second, half = match.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return hours + int(minute) / 60 + float((second or "0").replace(",", ".")) / 3600


_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_DATETIME = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?(?P<day>.{6,24}?)
    (?:(?:t|,?\ +)(?P<clock>\d\d?:\d\d(?::[\d.,]+)?(?:\ ?[ap]m)?)
       \ ?(?:z|utc|gmt)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?""",
    re.VERBOSE,
)
_COMPACT_ISO = re.compile(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)")
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_PLAIN_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?)(?P=s)(?P<d>\d\d?)",
        r"(?P<y>\d{4}) ?[年년] ?(?P<m>\d\d?) ?[月월](?: ?(?P<d>\d\d?) ?[日일])?",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
        r"(?P<m>\d\d)/(?P<y>(?:19|20)\d\d)",
        _DAY + r"\.?[- /]?(?P<m>[a-z]{3,9})[.,]?[- /]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.?[- ](?:" + _DAY + r",?[- ])?(?P<y>\d{4})",
    )
]
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
DATE_ORDERS: tuple[Literal["dmy", "mdy", "ymd"], ...] = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1).toordinal()


def parse_date(text: str, order: str) -> float | None:
    """Days since 1970. `order` resolves dates such as 01/02/2024. A time with a zone is converted to UTC."""
    text = _COMPACT_ISO.sub(r"\1-\2-\3t\4:\5:\6", text.lower())
    if not (match := _DATETIME.fullmatch(text)) or not (parts := _date_parts(match["day"], order)):
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 40 else 1900
    try:
        day = date(year, int(_MONTHS.get(parts["m"], parts["m"])), int(parts.get("d") or 1))
    except ValueError:
        return None
    if (hours := _parse_hours(match["clock"] or "0:00")) is None:
        return None
    if zone := match["zone"]:
        hours -= int(zone) + int(zone[0] + (match["zone_minutes"] or "0")) / 60
    return day.toordinal() - _EPOCH + hours / 24


def _date_parts(text: str, order: str) -> dict[str, str] | None:
    for pattern in _PLAIN_DATES:
        if match := pattern.fullmatch(text):
            return match.groupdict()
    if not (match := _THREE_NUMBERS.fullmatch(text)):
        return None
    first, mark, second, third = match.groups()
    if len(third) == 2 and mark == "." and len(first + second) < 4:
        return None  # a version, such as 1.2.10
    parts = dict(zip(order, (first, second, third), strict=True))
    return parts if len(parts["y"]) > 1 else None


def is_number_or_date(text: str) -> bool:
    """Whether the text is a number or a date with any decimal mark or date order."""
    is_number = any(parse_number(text, mark) for mark in ".,")
    return is_number or any(parse_date(text, order) is not None for order in DATE_ORDERS)
