"""Everything that is written from a folder's records."""

from pathlib import Path

from fsopt.experiment.record import Results
from fsopt.report.formats import as_terminal
from fsopt.report.measures import folds_frame, summary_frame
from fsopt.report.spreadsheet import csv_text
from fsopt.report.study import Study
from fsopt.report.summary import summary

TABLES = "summary hit_rates feature_counts unseen_rows reduct_sizes reducts accuracies dependency_curve sweep convergence evaluations_to_target comparison sizes ranks stability".split()


def write_outputs(results: Results, folder: Path, *, page: bool = True) -> str:
    study = Study(results)
    (folder / "folds.csv").write_text(csv_text(folds_frame(study)), encoding="utf-8")
    (folder / "summary.csv").write_text(csv_text(summary_frame(study)), encoding="utf-8")
    return "\n".join(map(as_terminal, summary(study)))
