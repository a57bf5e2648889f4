import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fsopt.cli import main
from fsopt.experiment.record import Results
from fsopt.report import check, published
from fsopt.report.figures import canvas
from fsopt.report.outputs import write_outputs
from fsopt.report.study import Study


def fsopt(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(canvas, "svg", lambda chart: b"<svg/>")


@pytest.fixture
def iris(results):
    """PSO-SVM's published cells on Iris are 0.98 and 1 feature; its floor is 0.975."""

    def make(accuracy=0.98, size=1, protocol="paper", published="ren2007", **more):
        shape = ("pso_svm",), ("iris",), (protocol,)
        return results(*shape, score=lambda *_: accuracy, size=lambda *_: size, published=published, **more)

    return make


@pytest.mark.parametrize(
    ("given", "code", "shown"),
    [
        ({}, 0, "2 are reproduced"),
        ({"accuracy": 0.95, "size": 3, "fitness": 0.975}, 0, "2 are reproduced"),
        ({"accuracy": 0.949}, 1, "DIFFERS (behind)"),
        ({"accuracy": None}, 1, "DIFFERS (behind)"),
        ({"size": 4}, 1, "DIFFERS (behind)"),
        ({"fitness": 0.97}, 1, "UNDER FLOOR"),
        ({"protocol": "nested"}, 2, "nothing to check"),
        ({"published": None}, 2, "nothing to check"),
        ({"published": "zhang2011"}, 2, "nothing to check"),
        ({"published": "ren2008"}, 2, "Did you mean 'ren2007'"),
    ],
)
def test_check(iris, saved, given, code, shown):
    done = fsopt("check", saved(iris(**given)))
    assert done.exit_code == code
    assert shown in done.output


def test_each_measure_has_its_own_tolerance_and_direction(results):
    # Published for Heart: 0.9417, 0.9267, 0.9333 and 4.1 features.
    made = results(
        ("pso_svm",), ("heart",), ("paper",), score=lambda *_: 0.87, size=lambda *_: 2, published="ren2007"
    )
    verdicts = [finding.verdict for finding in check.check(Study(made)).findings]
    assert verdicts == ["reproduced", "reproduced", "DIFFERS (behind)", "differs (ahead)", "floor reached"]


@pytest.mark.parametrize(
    ("wine", "verdict"), [(8, "reproduced"), (9, "DIFFERS (behind)"), (1, "differs (ahead)")]
)
def test_a_mean_size_reproduces_within_three_quarters(results, wine, verdict):
    made = results(
        ("nrs_aco",),
        ("ionosphere", "sonar", "soybean", "wine"),
        ("paper",),
        features="abcdefghi",
        size=lambda dataset, _: wine if dataset == "wine" else 6,
        published="zhang2011",
    )
    assert check.check(Study(made)).findings[0].verdict == verdict


def test_missing_jobs_and_one_bad_folder_fail_the_check(iris, saved):
    made = iris()
    done = fsopt("check", saved(made, "whole"), saved(Results(made.manifest, made.records[1:]), "partial"))
    assert done.exit_code == 1
    assert "Passed." in done.output
    assert "FAILED. Partial results: 4 of 5" in done.output


def test_a_known_miss_stays_visible_and_excuses_no_other(iris, saved, monkeypatch):
    paper = published.paper_of(Study(iris()))
    paper.known = {"pso_svm": {"iris": {"accuracy": "Other folds."}}}
    monkeypatch.setattr(check, "paper_of", lambda _: paper)
    done = fsopt("check", saved(iris(accuracy=0.5)))
    assert done.exit_code == 0
    assert "differs (behind, known)" in done.output
    assert "Other folds." in done.output
    assert fsopt("check", saved(iris(accuracy=0.5, size=5), "other")).exit_code == 1


@pytest.mark.parametrize("name", published.SOURCES)
def test_every_known_miss_names_a_published_cell_and_a_cause(results, name):
    paper = published.paper_of(Study(results(published=name)))
    assert paper.cells
    for algorithm, datasets in paper.known.items():
        for dataset, causes in datasets.items():
            assert all(cause and paper.value(algorithm, dataset, key) for key, cause in causes.items())


@pytest.fixture
def own_paper(tmp_path, monkeypatch):
    """Runs a config with these published numbers, which are then deleted, and gives the last outcome."""
    monkeypatch.chdir(tmp_path)
    Path("Paper").mkdir()
    config = "algorithm: {name: anova, size: 2}\ndataset: iris\nlearner: bayes\npublished: Mine.toml"
    Path("Paper/c.yaml").write_text(config)

    def run(numbers):
        Path("Paper/Mine.toml").write_text(numbers, encoding="utf-8-sig")
        done = fsopt("run", "Paper/c.yaml", "--jobs", 1, "--set", "folds=3")
        Path("Paper/Mine.toml").unlink()
        return done if done.exit_code else fsopt("check", "results/c")

    return run


def test_check_guards_the_users_own_paper_from_the_folder_alone(own_paper, tmp_path):
    numbers = "tolerances = {accuracy = 0.04, n_features = 0}\n[cells.anova]\n"
    done = own_paper(numbers + "iris = {accuracy = 0.96, n_features = 2}")
    assert (done.exit_code, "2 are reproduced" in done.output) == (0, True)
    assert str(tmp_path) not in Path("results/c/manifest.json").read_text()
    assert "c against" in Path("results/c/report.html").read_text(encoding="utf-8")
    assert own_paper(numbers + "iris = {accuracy = 0.96, n_features = 1}").exit_code == 1
    done = own_paper(numbers + "iris = {accuracy = 0.96}\nirsi = {accuracy = 0.5}")
    assert (done.exit_code, "labels of: anova on irsi" in done.output) == (1, True)


def test_a_paper_may_use_titles_and_give_an_error_as_such(own_paper):
    x = np.random.default_rng(0).normal(size=(60, 3))
    np.savetxt("Paper/Rents.csv", np.c_[x, x[:, 0] + x[:, 1] / 10], delimiter=",")
    config = "algorithm: {name: anova, size: 1}\ndataset: Rents.csv\nlearner: linear\npublished: Mine.toml"
    Path("Paper/c.yaml").write_text(config)
    numbers = "tolerances = {RMSE = 0.03}\n[cells.ANOVA]\nrents = {RMSE = %s}"
    assert "1 are reproduced" in own_paper(numbers % 0.1).output
    assert own_paper(numbers % 0.01).exit_code == 1


@pytest.mark.parametrize(
    ("numbers", "said"),
    [
        ("[cells.anova]\niris = {accuracy = 0.9}", "'accuracy' has no tolerance"),
        ("[cells.anova]\niris = {accuracy = 'high'}", "cells.anova.iris.accuracy"),
        ("tolerances = {acuracy = 1}\n[cells.anova]\niris = {acuracy = 0.9}", "Did you mean 'accuracy'"),
        ("tolerances = {auc = 1}\n[cells.anova]\niris = {auc = 0.9}", "Add it to `metrics`"),
        ("tolerances = {accuracy = -1}", "tolerances.accuracy"),
        ("[cell.anova]", "cell: Extra"),
        ("iris,0.9", "line 1"),
        ("", "has no figures"),
    ],
)
def test_a_faulty_paper_is_refused_before_any_work(own_paper, numbers, said):
    done = own_paper(numbers)
    assert done.exit_code == 2
    assert said in done.stderr
    assert not Path("results").exists()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_joining_leaves_both_folders_alone(results, saved, tmp_path):
    first, second = saved(results(("a",)), "first"), saved(results(("b",)), "second")
    assert fsopt("report", first).exit_code == 0
    before = contents(first), contents(second)
    assert "--out" in fsopt("report", first, second).stderr
    assert fsopt("report", first, second, "--out", first).exit_code == 2
    assert fsopt("report", first, "--out", second).exit_code == 2
    for _ in range(2):
        assert fsopt("report", first, second, "--out", tmp_path / "both").exit_code == 0
    assert (contents(first), contents(second)) == before
    rows = (tmp_path / "both/summary.csv").read_text().splitlines()[1:]
    assert [row.split(",")[1] for row in rows] == ["a", "b"]


def test_a_report_overwrites_no_file_of_the_users(results, saved, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/summary.csv").write_text("mine")
    assert fsopt("report", saved(results()), "--out", tmp_path / "mine").exit_code == 2
    assert (tmp_path / "mine/summary.csv").read_text() == "mine"


@pytest.mark.parametrize(("field", "word"), [("folds_hash", "folds"), ("data_hash", "data")])
def test_results_on_other_folds_or_data_are_not_paired(results, saved, tmp_path, field, word):
    other = results(("b",))
    setattr(other.manifest.datasets[0], field, "other")
    done = fsopt(
        "report", saved(results(("a",)), "first"), saved(other, "second"), "--out", tmp_path / "both"
    )
    assert done.exit_code == 2
    assert f"their {word}" in done.stderr
    assert not (tmp_path / "both").exists()


def test_shared_jobs_count_once_and_other_settings_stay_apart(results, saved, tmp_path):
    other = results()
    for record in other.records[5:]:
        record.key = "f" + record.key[1:]
    other.manifest.entries[1].jobs = [record.key for record in other.records[5:]]
    fsopt("report", saved(results(), "first"), saved(other, "second"), "--out", tmp_path / "both")
    labels = [row.split(",")[1] for row in (tmp_path / "both/folds.csv").read_text().splitlines()[1:]]
    assert labels == ["all_features"] * 5 + ["bpso"] * 5 + ["bpso (second)"] * 5


def test_stale_outputs_go_and_other_files_stay(results, tmp_path):
    folder = tmp_path / "run"
    write_outputs(results(tables=["comparison"]), folder)
    (folder / "tables/comparison-edited.tex").write_text("mine")
    write_outputs(results(tables=["sizes"]), folder, page=False)
    assert sorted(path.name for path in contents(folder)) == [
        ".outputs",
        "comparison-edited.tex",
        "folds.csv",
        "sizes.csv",
        "sizes.md",
        "sizes.tex",
        "summary.csv",
    ]


@pytest.mark.parametrize("command", ["report", "check"])
def test_a_folder_without_results_is_bad_input(command, tmp_path):
    done = fsopt(command, tmp_path)
    assert done.exit_code == 2
    assert "not a results folder" in done.stderr


@pytest.mark.parametrize("left_out", [[], ["manifest.json", "summary.csv", "folds.csv"]])
def test_a_folder_cloned_without_its_jobs_keeps_its_tables(iris, saved, tmp_path, left_out):
    clone = saved(iris())
    fsopt("report", clone)
    shutil.rmtree(Path(clone, "jobs"))
    for name in left_out:
        Path(clone, name).unlink()
    before = contents(clone)
    joined = ["report", saved(iris(), "whole"), clone, "--out", tmp_path / "both"]
    for command in (["report", clone], ["check", clone], joined):
        done = fsopt(*command)
        assert done.exit_code == 2
        assert "repeat the `fsopt run` of its config" in done.stderr
    assert contents(clone) == before
    assert not (tmp_path / "both").exists()
