import re
import shlex
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from fsopt import folders
from fsopt.algorithms.registry import ALGORITHMS
from fsopt.cli import main
from fsopt.config.document import Document, parse_overrides, read_config
from fsopt.config.interpret import interpret, plan_config
from fsopt.config.layers import parse_keys
from fsopt.errors import InputError

SIX_LINES = "algorithm: pso_svm\ndataset: sonar\nswarm_size: 300\nwa: 0.8\nwf: 0.2\nfolds: 10\n"
LISTS = "algorithm:\n  - name: bpso\n    label: größe\n  - anova\ndataset: iris\nswarm_size: 7\nfolds: 2\n"


def methods(plan):
    return list(dict.fromkeys(assignment.method for assignment in plan.assignments))


def errors(lab, text, *overrides):
    with pytest.raises(InputError) as raised:
        lab.plan(text, *overrides)
    return str(raised.value)


def test_the_six_line_config(lab):
    manifest = lab.plan(SIX_LINES).manifest
    (entry,) = manifest.entries
    assert (manifest.name, manifest.seed, entry.protocol, len(entry.jobs)) == ("config", 0, "nested", 10)
    assert [entry.settings[key] for key in ("swarm_size", "wa", "wf")] == [300, 0.8, 0.2]


def test_the_last_layer_wins_and_only_set_keys_are_passed(lab):
    plan = lab.plan(
        """
        algorithm: [{name: bpso, c1: 3, c2: 3}, anova]
        dataset: [{name: iris, iterations: 2, c1: 2, c2: 2, folds: 3}, wine]
        swarm_size: 11
        iterations: 1
        c1: 1
        c2: 1
        """,
        "c2=4",
    )
    assert [(m.dataset, m.label, m.given) for m in methods(plan)] == [
        ("iris", "bpso", {"swarm_size": 11, "iterations": 2, "c1": 3, "c2": 4}),
        ("iris", "anova", {}),
        ("wine", "bpso", {"swarm_size": 11, "iterations": 1, "c1": 3, "c2": 4}),
        ("wine", "anova", {}),
    ]
    assert methods(plan)[0].settings.model_fields_set == {"swarm_size", "iterations", "c1", "c2"}
    assert [info.folds for info in plan.manifest.datasets] == [3, 10]


SWEEP = """
algorithm:
  - {name: all_features, label: svm}
  - {name: bpso, sweep: {c1: [1.0, 2.1]}, dataset: wine, protocol: paper}
dataset: [{name: iris, swarm_size: 5}, {name: wine, swarm_size: 6}]
protocol: [holdout, nested]
baseline: svm
folds: 2
"""


def test_an_entry_sweeps_with_its_own_protocol_and_datasets(lab):
    entries = [entry for entry in lab.plan(SWEEP).manifest.entries if entry.name == "bpso"]
    assert [(e.dataset, e.algorithm, e.protocol, e.swept, e.settings["c1"]) for e in entries] == [
        ("wine", "bpso c1=1.0", "paper", {"c1": 1.0}, 1.0),
        ("wine", "bpso c1=2.1", "paper", {"c1": 2.1}, 2.1),
    ]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("c1=3", {("iris", "svm"), ("wine", "svm"), ("wine", "bpso")}),
        ("dataset=iris", {("iris", "svm")}),
        ("algorithm=svm", {("iris", "svm"), ("wine", "svm")}),
        ("algorithm=bpso", {("wine", "bpso c1=1.0"), ("wine", "bpso c1=2.1")}),
        ("algorithm=anova", {("iris", "anova"), ("wine", "anova")}),
    ],
)
def test_overrides_pick_entries_and_the_resolved_config_gives_the_same_jobs(lab, override, expected):
    manifest = lab.plan(SWEEP, override).manifest
    assert {(entry.dataset, entry.algorithm) for entry in manifest.entries} == expected
    assert lab.plan(yaml.safe_dump(manifest.config)).manifest.jobs == manifest.jobs


def test_a_picked_entry_keeps_its_jobs(lab):
    assert set(lab.plan(SWEEP, "dataset=wine").manifest.jobs) < set(lab.plan(SWEEP).manifest.jobs)


def test_all_errors_come_at_once_with_their_lines(lab):
    message = errors(
        lab,
        """
        algorithm:
          - pso_svn
          - {name: bpso, swarm_size: 0}
          - {name: anova, keep: [petal], folds: 3}
          - name: sfe
            learner: knm
            inertia: 1
        dataset: [iris, nowhere.csv, sonarr]
        iteratons: 5
        protocol: nestd
        seed: 1
        seed: 2
        tables: [sumary]
        baseline: bps
        """,
        "wff=1",
    )
    for line, text in [
        (2, "Did you mean 'pso_svm'"),
        (3, "swarm_size: should be greater than"),
        (4, "no feature 'petal'"),
        (4, "folds is the same for all"),
        (6, "Did you mean 'knn'"),
        (7, "sfe takes no key 'inertia'"),
        (8, "nowhere.csv"),
        (8, "Did you mean 'sonar'"),
        (9, "Did you mean 'iterations'"),
        (10, "Did you mean 'nested'"),
        (12, "duplicate key 'seed'"),
        (13, "Did you mean 'summary'"),
        (14, "baseline"),
    ]:
        assert re.search(rf"config.yaml, line {line}: .*{text}", message), (line, text, message)
    assert re.search("--set: .*'wff'.*Did you mean 'wf'", message)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("algorithm: anova\ndataset: iris\nswarm_size: 3", "line 3: no listed algorithm takes the key"),
        ("algorithm: anova\ndataset: iris\nFolds: 3\nfolds: 4", "line 4: duplicate key"),
        ("algorithm: anova\ndataset: iris\nfolds: 1", "line 3: folds: should be greater"),
        ("algorithm: anova\ndataset: iris\nfolds: true", "line 3: folds"),
        ("algorithm: bpso\ndataset: iris\nmax_features: true", "line 3: max_features"),
        ("algorithm: anova\ndataset: iris\nwa: .nan", "line 3: wa"),
        ("algorithm: anova\ndataset: iris\nmetric: r2", "line 3: metric 'r2' does not suit"),
        ("algorithm: [anova, anova]\ndataset: iris", "two algorithms are called 'anova'"),
        ("algorithm: anova\ndataset: [iris, iris]", "two datasets are called 'iris'"),
        ("algorithm: {name: anova, dataset: irs}\ndataset: iris", "Did you mean 'iris'"),
        ("algorithm: {name: bpso, sweep: {c3: [1]}}\ndataset: iris", "takes no key 'c3'"),
        ("algorithm: {name: bpso, sweep: {c1: []}}\ndataset: iris", "sweep.c1"),
        ("algorithm: []\ndataset: iris", "expected a name"),
        ("algorithm: {wa: 1}\ndataset: iris", "needs `name`"),
        ("dataset: iris", "'algorithm' is missing"),
        ("algorithm: os:getcwd\ndataset: iris", "must be a function of"),
        ("algorithm: anova\ndataset: [iris", "line 2: not valid YAML"),
        ("a,b\n1,2", "is not a config"),
        ("", "is not a config"),
    ],
)
def test_a_mistake_is_named(lab, text, cause):
    assert cause in errors(lab, text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 1_000_001, "1,000,000 bytes"),
        ("a: " + "[" * 100_000, "30 levels"),
        ("a: &a [*a]", "30 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20)), "aliases"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases"),
        (
            f"dataset: iris\nalgorithm: {{name: bpso, sweep: {{c1: &a {[*range(99)]}, c2: *a, wa: *a}}}}",
            "20,000 pairs",
        ),
        ("dataset: pima\nalgorithm: anova\nfolds: 700\nrepeats: 1000", "500,000 jobs"),
        (
            "dataset: iris\nalgorithm: [anova, l1]\nprotocol: [paper, nested]\nfolds: 150\nrepeats: 1000",
            "500,000 jobs",
        ),
    ],
    ids=lambda value: value[:16],
)
def test_limits(lab, text, limit):
    assert limit in errors(lab, text)


@pytest.mark.parametrize(
    "content",
    [
        LISTS.encode("utf-8-sig"),
        LISTS.encode("utf-16"),
        LISTS.replace("\n", "\r\n").encode(),
        LISTS.replace("    ", "\t  ").replace("  -", "\t-").replace(": ", ":\t").encode(),
        LISTS.replace("  ", "\t").encode(),
        LISTS.replace(" ", "\xa0").encode(),
        LISTS.replace("swarm_size", "Swarm-Size").replace("name", "NAME").replace("iris", "Iris").encode(),
        LISTS.replace("7", '"7"').replace("bpso", "BPSO").encode(),
        f"---\n{LISTS}\n...\n".encode(),
        "algorithm: [{<<: {name: bpso, label: x}, label: größe}, anova]\n".encode() + LISTS.encode()[-37:],
    ],
)
def test_a_config_as_people_save_it(lab, content):
    clean = lab.plan(LISTS).manifest
    Path("config.yaml").write_bytes(content)
    assert lab.plan().manifest.entries == clean.entries


def test_numbers_and_names(lab):
    lab.table.rename(columns={"a": "007", "b": "no", "c": "1e5", "class": "true"}).to_csv(
        "table.csv", index=False
    )
    plan = lab.plan(
        """
        algorithm: {name: anova, label: 1.10, keep: [007, no], drop: 1e5, learner: {name: svm, C: 1e-3}}
        dataset: {path: table.csv, target: true, positive: no}
        """
    )
    (method,), (info,) = methods(plan), plan.manifest.datasets
    assert (method.label, method.settings.keep, method.settings.drop) == ("1.10", ("007", "no"), ("1e5",))
    assert (method.settings.learner.params, info.target, info.positive) == ({"C": 0.001}, "true", "no")


def test_overrides_are_read_like_a_config():
    texts = [
        "wa=1e-3",
        "Keep=[a, 01]",
        "separator=,",
        "learner={name: knn, k: 3}",
        "target=a=b",
        "seed=1",
        "seed=2",
    ]
    assert parse_overrides(texts) == {
        "wa": 0.001,
        "keep": ["a", "01"],
        "separator": ",",
        "learner": {"name": "knn", "k": 3},
        "target": "a=b",
        "seed": 2,
    }
    for wrong in ("wa", "keep=[a"):
        with pytest.raises(InputError, match="--set"):
            parse_overrides([wrong])


def test_set_takes_a_setting_as_messages_spell_it():
    typed = ["time: none", "ignore: ['a=b', 'c: d']", "target=Q1: age"]
    assert parse_overrides(typed) == {"time": "none", "ignore": ["a=b", "c: d"], "target": "Q1: age"}


def test_paths_start_from_the_config(lab, monkeypatch):
    lab.write("algorithm: mine:draw\ndataset: table.csv")
    (lab.folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert plan_config(read_config("../config.yaml")).datasets["table"].n_rows == 60


@pytest.mark.parametrize(
    "path", sorted(folders.shipped_folder("configs").glob("*.yaml")), ids=lambda path: path.stem
)
def test_a_shipped_config_is_found_by_name_and_valid(lab, path):
    document = read_config(path.stem)
    assert interpret(document)[0].methods
    assert (document.path, document.errors) == (path, {})


KEYS = st.sampled_from(
    [
        *("algorithm", "dataset", "name", "label", "title", "path", "sweep", "protocol", "folds", "learner"),
        *("tune", "keep", "c1", "stages", "tables", "baseline", "splits", "target", "class", "params"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, "", "bpso", "chain", "iris", "paper", "~x.csv"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(*[st.dictionaries(KEYS, VALUES, max_size=2)] * 4)
def test_any_config_gives_a_plan_or_an_input_error(top, algorithm, dataset, overrides):
    values = {"algorithm": {"name": "bpso"} | algorithm, "dataset": {"name": "iris"} | dataset} | top
    try:
        assert plan_config(Document(values, overrides)).assignments
    except InputError as error:
        assert str(error)


def test_settings_are_checked_without_a_config():
    assert parse_keys(ALGORITHMS["bpso"].settings, {"c1": 3}).model_fields_set == {"c1"}
    with pytest.raises(InputError, match=r"(?s)Did you mean 'swarm_size'.*wa: should be"):
        parse_keys(ALGORITHMS["bpso"].settings, {"swarmsize": 3, "wa": -1})


def test_init_writes_a_config_that_runs_and_overwrites_nothing(lab):
    assert CliRunner().invoke(main, ["init"]).exit_code == 0
    assert lab.cli("--set", "folds=2", "--set", "iterations=1", "--set", "learner=bayes").exit_code == 0
    lab.write("mine")
    assert CliRunner().invoke(main, ["init"]).exit_code == 2
    assert Path("config.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["my study.yaml", "it's $HOME; a&b.yaml", "-first.yaml"])
def test_init_prints_a_command_that_a_shell_reads_back(lab, name):
    printed = CliRunner().invoke(main, ["init", "--", name]).stdout
    program, command, path = shlex.split(printed.rpartition("then: ")[2])
    assert (program, command) == ("fsopt", "run")
    assert not path.startswith("-")
    assert Path(path).samefile(name)


def test_algorithms_lists_each_with_its_settings():
    listing = CliRunner().invoke(main, ["algorithms"]).stdout
    for name, algorithm in ALGORITHMS.items():
        shown = CliRunner().invoke(main, ["algorithms", name], catch_exceptions=False).stdout
        assert f"\n{name} " in listing
        assert all(re.search(rf"\n{key} +\S+.*  \S", shown) for key in algorithm.settings.model_fields), shown
        assert max(map(len, (listing + shown).splitlines())) <= 100


def test_one_wrong_item_is_one_error(lab):
    with pytest.raises(InputError, match=r"^config.yaml, line 3: protocol: 'papr' is not a choice"):
        lab.plan("algorithm: bpso\ndataset: table.csv\nprotocol: papr\n")


@pytest.mark.parametrize("key", ["learner", "evaluate_with"])
def test_a_learner_s_unknown_parameter_is_placed_on_its_line(lab, key):
    with pytest.raises(InputError, match=r"line 3: .*'kk'"):
        lab.plan(f"algorithm: bpso\ndataset: table.csv\n{key}: {{name: knn, kk: 3}}\n")


@pytest.mark.parametrize(
    ("line", "cause"), [("protocol: []", "list is empty"), ("splits: s.csv", "no test rows")]
)
def test_nothing_is_called_nothing(lab, line, cause):
    (lab.folder / "s.csv").write_text("dataset,repeat,fold,row\n")
    with pytest.raises(InputError, match=cause):
        lab.plan(f"algorithm: bpso\ndataset: table.csv\n{line}\n")
