"""What `select` says first, in the terminal and on the page: the verdict, the score, the leading columns."""

from collections import Counter

from fsopt.experiment.inspection.collinearity import CORRELATION
from fsopt.report.formatting import ScoreFormat, decimals, list_few, number, plural, signed, unnegated_title
from fsopt.report.inspection.estimate import Score
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.permutation_importance import Importance, importance_title
from fsopt.report.statistics import INTERVAL
from fsopt.report.table import Column, Table
from fsopt.report.verdict import Verdict, leak_warning

_NEAR_PERFECT, _NEAR_PERFECT_WITH_FEW = 0.99, 0.98  # of R² or balanced accuracy; of the latter alone
_FEW_COLUMNS = 3  # an easy table, such as Wine, takes more to come near perfection than a leak does
_LEADING = 0.02  # a column with this share of the top importance is named as a source of such a score
_GROUP_ROWS = 3  # the terminal shows no more of one group's columns
_SMALL = 0.05  # if all importances are below this, they get a fourth decimal


def verdict(found: Findings) -> list[str]:
    """The answer in a sentence, after any warning of leakage and any discoveries."""
    sentences = leak_warning([name for name in found.leaks if name in found.features]) or _leakage(found)
    if found.discoveries is not None:
        count = f"{len(found.discoveries):,}" if found.discoveries else "None"
        verb, columns = "are" if found.discoveries[1:] else "is", plural(found.n_features, "column")
        finding = f"{verb} discovered to matter for {found.target}"
        sentences.append(f"{count} of the {columns} {finding}, at {found.stated_rate}.")
    return sentences if found.discoveries == [] else [*sentences, _against_guessing(found)]


def score_table(found: Findings) -> Table:
    """The score beside all columns and guessing. AUC joins it where that is what beats guessing."""
    estimate = found.estimate
    rows = [comparison_row(f"All {plural(found.n_features, 'column')}", estimate, "all_features")]
    rows = [] if len(found.features) == found.n_features and estimate.score == estimate.all_features else rows
    rows += [comparison_row("Guessing", estimate, "guessing")] if estimate.guessing is not None else []
    if estimate.only_ranks and estimate.auc:
        label = f"Guessing, by AUC ({number(estimate.auc.score)})"
        rows.append(comparison_row(label, estimate.auc, "guessing"))
    return comparison_table(estimate, "unseen rows", rows)


def comparison_table(score: Score, where: str, rows: list[list[str]]) -> Table:
    """A table of `comparison_row`s, with the score and its interval as the title."""
    scores = ScoreFormat(score.metric, score.score)
    title = f"{scores.name} on {where}: {scores.value(score.score)}"
    if ends := scores.interval((score.low, score.high)):
        title += f" ({INTERVAL} {ends})"
    columns = [Column("Against"), Column("Score"), Column("Difference"), Column(INTERVAL)]
    return Table("score", title, [*columns, Column("Verdict", text=True)], rows).without_empty_columns()


def leading_columns(found: Findings) -> list[str]:
    """The discoveries, or the kept columns. If nothing beats guessing, only those that are no noise."""
    if found.discoveries is not None:
        return found.discoveries
    real = {name for name, item in found.importance.items() if not item.noise}
    return [name for name in found.ranked_features if name in real or found.estimate.is_promising]


def columns_table(found: Findings, limit: int, *, in_full: bool = False) -> Table:
    """The leading kept columns, or the discoveries. `in_full` adds frequencies and stand-ins."""
    names = found.ranked_features if in_full and found.discoveries is None else leading_columns(found)
    title = "Kept columns" if found.discoveries is None else "Discoveries"
    if not (in_full or found.discoveries or found.estimate.is_promising):
        title = f"Columns that are related to {found.target} by themselves"
    items, groups = dict[str, Importance](), Counter[tuple[str, ...]]()
    for name in names:
        item = found.importance.get(name, Importance(metric=""))
        if len(items) < limit and (in_full or groups[tuple(item.group)] < _GROUP_ROWS):
            items[name] = item
            groups.update([tuple(item.group)] if item.group else [])
    metric = max((item.metric for item in items.values()), default="")
    top = max((item.value or 0 for item in items.values()), default=0)
    digits, rows = decimals(metric, top / 10, 4 if top < _SMALL else 3), []
    labels = {group: f"group {i} ({len(group)} columns)" for i, group in enumerate(groups, 1)}
    unshown = set(groups)  # a group's importance is not that of each member, so it is shown once
    for name, item in items.items():
        group, q_value = tuple(item.group), f"{found.q_values[name]:.2g}" if name in found.q_values else ""
        mark = item.mark if item.metric and not found.discoveries else ""
        remarks = ", ".join(filter(None, [labels.get(group), mark]))
        value, low, high = ("" if v is None else number(v, digits) for v in (item.value, item.low, item.high))
        measured = [value, low and f"{low} to {high}"] if not group or group in unshown else ["", ""]
        unshown.discard(group)
        extras = [f"{found.frequency.get(name, 0):.0%}", list_few(found.stand_ins.get(name, ()))]
        rows.append([name, q_value, *measured, remarks, *(extras if in_full else ["", ""])])
    columns = [Column("Column"), Column("q-value"), Column("Importance"), Column(INTERVAL)]
    columns += [Column("", text=True), Column("Chosen"), Column("Stand-ins", text=True)]
    title += f": {len(items)} of {len(names):,}" if len(names) > len(items) else ""
    title += f" (importance: the {importance_title(metric)})" if metric else ""
    meaning = (
        f"A group's columns correlate at {CORRELATION} or more. Its first row has their joint importance."
    )
    notes = [meaning] if groups else []
    notes += [f"Group {i}: {list_few(group, 12)}." for i, group in enumerate(groups, 1) if in_full]
    if any("redundant" in row[4] for row in rows):
        notes.append(
            f"May be redundant: related to {found.target} by itself, but what it adds is uncertain. Such "
            "columns are listed by the strength of that relation."
        )
    return Table("columns", title, columns, rows, notes).without_empty_columns()


def _against_guessing(found: Findings) -> str:
    estimate, kept = found.estimate, len(found.features)
    keep = f"Keep {kept:,} of {plural(found.n_features, 'column')} to predict {found.target}"
    if estimate.guessing is None or "guessing" not in estimate.differences:
        return f"{keep}." + " One split cannot tell whether that beats guessing." * (estimate.low is None)
    if not estimate.is_promising:
        guessing = f"guessing at predicting {found.target}"
        if found.split == "time":  # drift alone lifts the score well above 0
            guessing = f"guessing {found.target} from its recent values"
        if estimate.against_all_features == Verdict.WORSE and estimate.all_features > estimate.guessing:
            return f"The kept columns do not beat {guessing}; all columns do better."
        return f"Nothing here beats {guessing}."
    if estimate.only_ranks:
        name = unnegated_title(estimate.metric)
        return f"{keep}: the model ranks rows better than guessing, but its {name} is not clearly higher."
    if not estimate.beats_guessing and not all(item.noise for item in found.importance.values()):
        return f"{keep}: some are related to it, but it takes more rows to be sure of beating guessing."
    if not estimate.beats_guessing:
        return f"Nothing here clearly beats guessing at predicting {found.target}, though more rows might."
    against_all = {
        Verdict.BETTER.value: " and all columns",
        Verdict.AS_GOOD.value: " and matches all columns",
        Verdict.WORSE.value: ", but all columns do better",
    }
    rest = against_all.get(estimate.against_all_features, "") if kept < found.n_features else ""
    return f"{keep}: the model beats guessing{rest}."


def _leakage(found: Findings) -> list[str]:
    """A warning if the score is near-perfect, with the columns that give it."""
    estimate = found.estimate
    scores = {name: pair[0] for name, pair in estimate.others.items()} | {estimate.metric: estimate.score}
    values = {name: item.value or 0 for name, item in found.importance.items()}
    least = _LEADING * max(values.values(), default=0)
    names = [name for name in found.ranked_features if values.get(name, 0) >= least] or found.features
    has_few = len(names) <= _FEW_COLUMNS
    limit = _NEAR_PERFECT_WITH_FEW if has_few else _NEAR_PERFECT
    if scores.get("r2", 0) < _NEAR_PERFECT and scores.get("balanced_accuracy", 0) < limit:
        return []
    source = f"{list_few(map(repr, names), 5)} {'give' if names[1:] else 'gives'} {found.target}"
    start = "This looks like leakage" if has_few else "Check for leakage"
    return [
        f"{start}: {source} almost exactly.",
        f"Name under `drop` any column that is known only once {found.target} is known, or that it is "
        "computed from. If there is none, the table is just easy.",
    ]


def comparison_row(label: str, score: Score, name: str) -> list[str]:
    scores, reference = ScoreFormat(score.metric, score.score), getattr(score, name)
    ends = scores.interval(score.differences.get(name), signed)
    difference = scores.value(score.score - reference, signed)
    judged = getattr(score, f"against_{name}") if ends else ""
    return [label, scores.value(reference), difference, ends, judged]
