"""Column names that suggest a subject, an identifier, a row number or a time."""

import re

_NUMBER = r"[\W_]*(id|no|nr|num|number|nummer|#)\.?"
_PEOPLE = "patient|subject|subj|participant|respondent|speaker|person|customer|user|client|employee|student"
_CALENDAR = "date|timestamp|datetime|day|week|month|quarter|year|period"

# Such as `patient`, `subject#` or `account_number`.
SUBJECT = re.compile(
    rf"(?i)({_PEOPLE})({_NUMBER})?|mrn|(account|member|order|invoice|record|serial|kunden|patienten){_NUMBER}"
)
# Such as `shop_id` or `MouseID`.
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)\W*|id[\W_].*)|.*[a-z](Id|ID)|.*编号")
# Identifiers of kinds and places, such as `region_id`, are categories.
CATEGORY = re.compile(
    rf"(?i)(type|category|class|brand|model|status|dept|department|location|area|region|city|country){_NUMBER}$"
)
# Such as `No.` or `index`, which may also be a gas or a price.
ROW_NUMBER = re.compile(rf"(?i)index|idx|row({_NUMBER}|.?names?)?|unnamed: ?\d+|no\.?|nr\.?|#|.*序号")
# Such as `week` or `order_day`, but not the rate `hours_per_week` or the duration `cooking_time`.
TIME = re.compile(
    rf"(?i)((?!.*(\b|_)per[\W_])(.*[\W_])?({_CALENDAR})|time)([\W_](no|num|number|index|id|step|stamp|since|elapsed))?|t|ts|step|tick"
)


def names_identifier(name: str) -> bool:
    return bool(SUBJECT.fullmatch(name) or IDENTIFIER.fullmatch(name))
