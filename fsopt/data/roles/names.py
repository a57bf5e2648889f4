"""What a column's name suggests. A name only settles what the column's values leave open."""

import re

_NUMBERED = r"[\W_]*(id|no\.?|nr\.?|num|number|nummer|#)"
_SUBJECT = re.compile(
    rf"(patient|subject|subj|participant|person|customer|user|client|employee|student)({_NUMBERED})?|mrn"
    rf"|(account|member|order|invoice|record|serial|kunden|patienten){_NUMBERED}",
    re.IGNORECASE,
)
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z](Id|ID)|.*编号")
_ROW = re.compile(
    r"index|idx|row|row.?(num(ber)?|no|names?)|unnamed: ?\d+|no\.?|nr\.?|#|.*序号", re.IGNORECASE
)
_CALENDAR = "date|timestamp|datetime|day|week|month|quarter|year|period"
_TIME = re.compile(
    rf"((?!.*(\b|_)per[\W_])(.*[\W_])?({_CALENDAR})|time)([\W_](no|num|number|index|id))?|t|ts|step|tick",
    re.IGNORECASE,
)


def names_subject(name: str) -> bool:
    """Such as `patient` or `account_number`."""
    return bool(_SUBJECT.fullmatch(name))


def names_identifier(name: str) -> bool:
    """A subject's name, or one such as `shop_id`."""
    return names_subject(name) or bool(_ID.fullmatch(name))


def names_row(name: str) -> bool:
    """An identifier's name, or one such as `No.` or `index`, which may also be a gas or a price."""
    return names_identifier(name) or bool(_ROW.fullmatch(name))


def names_time(name: str) -> bool:
    """Such as `week` or `order_day`, but not the rate `hours_per_week` or the duration `cooking_time`."""
    return bool(_TIME.fullmatch(name))
