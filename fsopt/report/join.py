"""Merges several results folders, provided that they share data and folds and so allow paired tests."""

from collections.abc import Mapping

from fsopt.errors import InputError
from fsopt.experiment.record import DatasetInfo, Entry, Record, Results


def join(parts: Mapping[str, Results]) -> Results:
    """Merge results, given by folder name.

    If an earlier folder ran an algorithm with other settings, the later folder's name is added to its label.
    """
    manifests = [results.manifest for results in parts.values()]
    if len(manifests) == 1:
        return next(iter(parts.values()))
    datasets: dict[str, tuple[str, DatasetInfo]] = {}
    entries: dict[tuple[str, str, str], Entry] = {}
    records: dict[tuple[str, str, str, int, int, int], Record] = {}
    for folder, results in parts.items():
        for dataset in results.manifest.datasets:
            _check_pairing(*datasets.setdefault(dataset.label, (folder, dataset)), folder, dataset)
        folder_entries = results.manifest.entries
        clashing = {e.algorithm for e in folder_entries if entries.get(_entry_key(e), e).jobs != e.jobs}
        suffix = dict.fromkeys(clashing, f" ({folder})")
        for entry in folder_entries:
            end = suffix.get(entry.algorithm, "")
            entry = entry.model_copy(update={"algorithm": entry.algorithm + end, "title": entry.title + end})
            entries.setdefault(_entry_key(entry), entry)
        for record in results.records:
            label = record.algorithm + suffix.get(record.algorithm, "")
            record = record.model_copy(update={"algorithm": label})
            records.setdefault((*_entry_key(record), record.repeat, record.fold, record.run), record)
    citing = [manifest for manifest in manifests if manifest.published] or manifests[:1]
    if any((other.published, other.paper) != (citing[0].published, citing[0].paper) for other in citing):
        papers = ", ".join(str(manifest.published) for manifest in citing)
        raise InputError(f"these folders cite different papers ({papers}). Report them separately.")
    joined = {
        "name": " + ".join(manifest.name for manifest in manifests),
        "tables": list(dict.fromkeys(name for manifest in manifests for name in manifest.tables)),
        "metrics": list(dict.fromkeys(name for manifest in manifests for name in manifest.metrics)),
        "published": citing[0].published,
        "paper": citing[0].paper,
        "baseline": next((manifest.baseline for manifest in manifests if manifest.baseline), None),
        "final": None,
        "datasets": [dataset for _, dataset in datasets.values()],
        "entries": list(entries.values()),
        "failures": {key: cause for manifest in manifests for key, cause in manifest.failures.items()},
    }
    return Results(manifests[0].model_copy(update=joined), list(records.values()))


def _entry_key(item: Entry | Record) -> tuple[str, str, str]:
    return item.dataset, item.algorithm, item.protocol


def _check_pairing(first: str, known: DatasetInfo, second: str, other: DatasetInfo) -> None:
    for field, what in {"data_hash": "data", "runs": "numbers of runs", "folds_hash": "folds"}.items():
        if getattr(known, field) != getattr(other, field):
            raise InputError(
                f"cannot pair {first} with {second}: their {what} for {known.label!r} differ. Rerun one with "
                "the other's data and `runs`, and with its splits.csv as `splits`; or report them separately."
            )
