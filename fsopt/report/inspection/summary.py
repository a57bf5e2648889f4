"""What `select` says first, in the terminal and on the page: the verdict, the score, the leading columns."""

from fsopt.experiment.inspection.collinearity import CORRELATION
from fsopt.report.formatting import decimals, list_few, number, plural
from fsopt.report.inspection.estimate import Score
from fsopt.report.inspection.findings import Findings
from fsopt.report.inspection.permutation_importance import Importance
from fsopt.report.inspection.wording import INTERVAL, ScoreFormat
from fsopt.report.table import Bar, Column, Table
from fsopt.report.verdict import Verdict, leak_warning

_NEAR_PERFECT = 0.99  # of R² or balanced accuracy
_FEW_COLUMNS = 3  # an easy table, such as Wine, takes more to come near perfection than a leak does
_LEADING = 0.02  # a column with this share of the top importance is named as a source of such a score
_SMALL = 0.05  # if all importances are below this, they get a fourth decimal


def verdict(found: Findings) -> list[str]:
    """The answer in a sentence, after any warning of leakage and any discoveries."""
    sentences = leak_warning([name for name in found.leaks if name in found.features]) or _leakage(found)
    if found.discoveries is not None:
        count = f"{len(found.discoveries):,}" if found.discoveries else "None"
        sentences.append(
            f"{count} of the {plural(found.n_features, 'column')} {'are' if found.discoveries[1:] else 'is'} "
            f"discovered to be related to {found.target}, at a {found.error} of {100 * (found.rate or 0):g}%."
        )
    return sentences if found.discoveries == [] else [*sentences, _against_guessing(found)]


def score_table(found: Findings) -> Table:
    """The score beside all columns and guessing. AUC joins it where that is what beats guessing."""
    estimate = found.estimate
    rows = [comparison_row(f"All {plural(found.n_features, 'column')}", estimate, "all_features")]
    rows += [comparison_row("Guessing", estimate, "guessing")] if estimate.guessing is not None else []
    if _only_ranks(found) and estimate.auc:
        rows.append(
            comparison_row(f"Guessing, by AUC ({number(estimate.auc.score)})", estimate.auc, "guessing")
        )
    return comparison_table(estimate, "unseen rows", rows)


def comparison_table(score: Score, where: str, rows: list[list[str]]) -> Table:
    """A table of `comparison_row`s, with the score and its interval as the title."""
    scores = ScoreFormat(score.metric, score.score)
    ends = scores.interval((score.low, score.high))
    title = f"{scores.name} on {where}: {scores.value(score.score)}" + (
        f" ({INTERVAL} {ends})" if ends else ""
    )
    columns = [Column("Against"), Column("Score"), Column("Difference"), Column(INTERVAL)]
    return Table("score", title, [*columns, Column("Verdict", text=True)], rows).without_empty_columns()


def leading_columns(found: Findings) -> list[str]:
    """The discoveries, or the kept columns. If nothing beats guessing, only those that are no noise."""
    if found.discoveries is not None:
        return found.discoveries
    real = {name for name, item in found.importance.items() if not item.noise}
    return [name for name in found.ranked_features if name in real or _is_promising(found)]


def columns_table(found: Findings, limit: int, *, in_full: bool = False) -> Table:
    """The leading kept columns, or the discoveries. `in_full` adds frequencies and stand-ins."""
    names = found.ranked_features if in_full and found.discoveries is None else leading_columns(found)
    what = "Kept columns" if in_full or _is_promising(found) else f"Related to {found.target} all the same"
    what = what if found.discoveries is None else "Discoveries"
    measured = [found.importance[name] for name in names if name in found.importance]
    scores = ScoreFormat(measured[0].metric if measured else "", 0)
    top = max((item.value or 0 for item in measured), default=0)
    digits = decimals(scores.metric, top / 10, 4 if top < _SMALL else 3)
    groups = list(dict.fromkeys(tuple(item.group) for item in measured[:limit] if item.group))
    rows = []
    for name in names[:limit]:
        item = found.importance.get(name, Importance(metric="", noise=False))
        value = item.value and Bar(number(item.value, digits), max(item.value, 0) / top if top > 0 else 0)
        ends = " to ".join(number(end, digits) for end in (item.low, item.high) if end is not None)
        remarks = [f"group {groups.index(tuple(item.group)) + 1}"] if item.group else []
        remarks += [item.mark] if item.mark and name in found.importance and not found.discoveries else []
        q_value = f"{found.q_values[name]:.2g}" if name in found.q_values else ""
        more = [f"{found.frequency.get(name, 0):.0%}", list_few(found.stand_ins.get(name, ()))]
        shown = "" if item.value is None else value or number(0, digits)
        rows.append([name, q_value, shown, ends, ", ".join(remarks), *(more if in_full else ["", ""])])
    columns = [
        Column("Column"),
        Column("q-value"),
        Column("Importance"),
        Column(INTERVAL),
        Column("", text=True),
    ]
    columns += [Column("Chosen"), Column("Stand-ins", text=True)]
    title = f"{what}: the leading {limit} of {len(names):,}" if len(names) > limit else what
    title += (
        f" (importance: the {'rise' if scores.sign < 0 else 'fall'} in {scores.title} when shuffled)"
        * bool(measured)
    )
    notes = [f"The columns of a group correlate at {CORRELATION} or more, and share one importance."] * bool(
        groups
    )
    notes += [f"Group {i}: {list_few(group, 12)}." for i, group in enumerate(groups, 1) if in_full]
    return Table("columns", title, columns, rows, notes).without_empty_columns()


def _against_guessing(found: Findings) -> str:
    estimate, kept = found.estimate, len(found.features)
    keep = f"Keep {kept:,} of {plural(found.n_features, 'column')} to predict {found.target}"
    if estimate.guessing is None or "guessing" not in estimate.differences:
        return f"{keep}." + " One split cannot tell whether that beats guessing." * (estimate.low is None)
    if not _is_promising(found):
        return f"Nothing here beats guessing at predicting {found.target}."
    if _only_ranks(found):
        name = ScoreFormat(estimate.metric, 0).title
        return f"{keep}: the model ranks rows better than guessing, but its {name} is not clearly higher."
    if estimate.against_guessing != Verdict.BETTER:
        return f"Nothing here clearly beats guessing at predicting {found.target}, though more rows might."
    against_all = {
        Verdict.BETTER.value: " and all columns",
        Verdict.AS_GOOD.value: " and matches all columns",
        Verdict.WORSE.value: ", but all columns do better",
    }
    rest = against_all.get(estimate.against_all_features, "") if kept < found.n_features else ""
    return f"{keep}: the model beats guessing{rest}."


def _only_ranks(found: Findings) -> bool:
    """Whether the AUC beats guessing and the metric does not, as with accuracy on a rare class."""
    auc = found.estimate.auc
    return bool(auc and auc.against_guessing == Verdict.BETTER != found.estimate.against_guessing)


def _is_promising(found: Findings) -> bool:
    """Whether the gain over guessing is untested, or over half of what the test asks for."""
    estimate = found.estimate
    if estimate.guessing is None or "guessing" not in estimate.differences or _only_ranks(found):
        return True
    return estimate.differences["guessing"][0] + estimate.score - estimate.guessing > 0


def _leakage(found: Findings) -> list[str]:
    """A warning if the score is near-perfect, with the columns that give it."""
    estimate = found.estimate
    scores = {name: pair[0] for name, pair in estimate.others.items()} | {estimate.metric: estimate.score}
    if scores.get("r2", scores.get("balanced_accuracy", 0)) < _NEAR_PERFECT:
        return []
    values = {name: item.value or 0 for name, item in found.importance.items()}
    least = _LEADING * max(values.values(), default=0)
    names = [name for name in found.ranked_features if values.get(name, 0) >= least] or found.features
    source = (
        f"{list_few(map(repr, names), 5)} {'give' if names[1:] else 'gives'} {found.target} almost exactly"
    )
    start = "This looks like leakage" if len(names) <= _FEW_COLUMNS else "Check for leakage"
    return [
        f"{start}: {source}. Name under `drop` any column that is known only once {found.target} is, or that "
        "it is computed from. If there is none, the table is just easy."
    ]


def comparison_row(label: str, score: Score, name: str) -> list[str]:
    scores, reference = ScoreFormat(score.metric, score.score), getattr(score, name)
    ends = scores.interval(score.differences.get(name), signed=True)
    difference = scores.value(score.score - reference, signed=True)
    return [
        label,
        scores.value(reference),
        difference,
        ends,
        getattr(score, f"against_{name}") if ends else "",
    ]
