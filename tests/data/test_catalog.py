"""The bundled sets, downloads from a mock server on loopback, and the `datasets` command."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from click.testing import CliRunner

from fsopt.cli import main
from fsopt.data import catalog, download
from fsopt.data.source import load
from fsopt.folders import shipped_folder

CSV = b"kind,serial,width,shape\nD1,70,1.5,0\nD2,31,2.5,\nD2,55,NaN,2\n"
ARFF = b"@relation r\n@attribute kind {a,b}\n@attribute row real\n@attribute w real\n@data\na,4,1\nb,2,5\n"
UCI, OPENML = "/api/dataset?id=91", "/api/v1/json/data/37"


def fsopt(*arguments):
    return CliRunner().invoke(main, ["datasets", *map(str, arguments)])


@pytest.mark.parametrize("name", catalog.BUNDLED)
def test_bundled_sets_agree_with_pandas_and_the_catalog(name):
    dataset, about = load(name), catalog.BUNDLED[name]
    expected = pd.read_csv(shipped_folder("datasets") / f"{name}.csv")
    assert dataset.labels.tolist() == expected.pop("class").tolist()
    pd.testing.assert_frame_equal(dataset.frame().astype(float), expected.astype(float), check_exact=True)
    assert (dataset.n_rows, dataset.n_features, dataset.n_classes) == (
        about.rows,
        about.features,
        about.classes,
    )
    assert set(dataset.categorical) == {name == "soybean"}
    assert about.positive == (str(dataset.classes[dataset.positive]) if about.classes == 2 else None)


@pytest.mark.parametrize("name", catalog.BUNDLED)
def test_bundled_files_match_their_checksums(name):
    path = shipped_folder("datasets") / f"{name}.csv"
    checksum = hashlib.sha256(path.read_text().encode()).hexdigest()
    assert f"{checksum}  {path.name}" in (path.parent / "SHA256SUMS").read_text()


@pytest.fixture
def pages(tmp_path, monkeypatch):
    """What the mock serves, by path: JSON, bytes, or bytes with the length to promise and a status.

    A list holds one answer for each request in turn.
    """
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (page := pages.get(self.path)) is None:
                return self.send_error(404)
            if (page := page.pop(0) if isinstance(page, list) else page) == "hang up":
                return None
            page = json.dumps(page).encode() if isinstance(page, dict) else page
            body, length, *status = page if isinstance(page, tuple) else (page, len(page))
            self.send_response(*status or [200])
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            return self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        roles = [("kind", "Target", "Categorical"), ("serial", "ID", "Integer")]
        roles += [("width", "Feature", "Continuous"), ("shape", "Feature", "Categorical")]
        variables = [dict(zip(("name", "role", "type"), role, strict=True)) for role in roles]
        data = {"name": "Beans", "data_url": f"{url}/data.csv", "num_instances": 3, "variables": variables}
        about = {"url": f"{url}/data.arff", "md5_checksum": hashlib.md5(ARFF).hexdigest()}
        about |= {"default_target_attribute": "kind", "row_id_attribute": "row"}
        pages |= {UCI: {"status": 200, "data": data}, "/data.csv": CSV}
        pages |= {OPENML: {"data_set_description": about}, "/data.arff": ARFF}
        monkeypatch.setenv("FSOPT_UCI_URL", url)
        monkeypatch.setenv("FSOPT_OPENML_URL", url)
        monkeypatch.setenv("FSOPT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(download, "FIRST_WAIT", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield pages
        server.shutdown()


def test_downloads_work_offline_afterwards(pages):
    assert fsopt("fetch", "uci:91", "openml:37", "iris").exit_code == 0
    pages.clear()
    uci, openml = load("uci:91"), load("openml:37")
    assert (uci.names, uci.labels.tolist()) == (["width", "shape"], ["D1", "D2", "D2"])
    assert uci.categorical.tolist() == [False, True]
    assert (openml.target, openml.X.tolist()) == ("kind", [[1], [5]])
    assert "Beans" in fsopt("list").stdout


@pytest.mark.parametrize(
    ("name", "path", "page", "message"),
    [
        ("uci:91", UCI, None, "has no such data set"),
        ("uci:91", UCI, {"status": 404, "message": "No such id"}, "No such id"),
        ("uci:91", UCI, b"<html>Sign in</html>", "no data set description"),
        ("uci:91", UCI, {"status": 200, "data": {"data_url": None, "variables": []}}, "archive only"),
        ("uci:91", "/data.csv", b"", "holds no table"),
        ("uci:91", "/data.csv", (CSV[:-5], len(CSV)), "cut off"),
        ("uci:91", "/data.csv", (CSV[:-14], None), "cut off"),
        ("uci:91", "/data.csv", (CSV[:-3], None), "cut off"),
        ("uci:91", "/data.csv", (CSV, 10**10), "limit"),
        ("openml:37", "/data.arff", ARFF[:-6], "checksum"),
    ],
    ids=range(10),
)
def test_failed_download_leaves_nothing_and_can_be_repeated(pages, tmp_path, name, path, page, message):
    good, pages[path] = pages[path], page
    result = fsopt("fetch", name)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list((tmp_path / "cache").glob("*/*"))
    pages[path] = good
    assert load(name).target == "kind"


def test_an_unwritable_cache_is_named_as_the_cause(pages, tmp_path):
    (tmp_path / "cache").write_text("a file")
    result = fsopt("fetch", "uci:91")
    assert result.exit_code == 2 and "Set FSOPT_CACHE" in " ".join(result.stderr.split())


def openml_error(code):
    body = json.dumps({"error": {"code": str(code), "message": "..."}}).encode()
    return body, len(body), 412


@pytest.mark.parametrize("fault", [openml_error(107), (b"", 0, 503), (b"{", 99), "hang up"])
def test_transient_failures_are_retried(pages, fault):
    pages[OPENML] = [fault, fault, pages[OPENML]]
    assert load("openml:37").target == "kind"


@pytest.mark.parametrize(("code", "message", "asked"), [(107, "is busy", 4), (111, "no such data set", 1)])
def test_a_busy_server_is_told_from_an_unknown_set(pages, code, message, asked):
    pages[OPENML] = [openml_error(code)] * 9
    assert message in fsopt("fetch", "openml:37").stderr
    assert len(pages[OPENML]) == 9 - asked


@pytest.mark.parametrize("status", ["active", "deactivated"])
def test_a_deactivated_set_says_so_at_each_use(pages, status):
    pages[OPENML]["data_set_description"]["status"] = status
    for _ in range(2):
        assert ("has deactivated" in fsopt("show", "openml:37").output) == (status == "deactivated")


def test_a_row_with_a_number_for_its_class_is_left_out(pages):
    rows = [f"{('bus', 'van')[i % 2]},{i},{i % 7}.5,{i % 3}\n" for i in range(90)]
    pages["/data.csv"] = "".join(["kind,serial,width,shape\n", *rows[:40], "204,,9,2\n", *rows[40:]]).encode()
    dataset = load("uci:91")
    assert (dataset.n_rows, dataset.classes.tolist()) == (90, ["bus", "van"])
    assert any("(204)" in note and "row 42" in note for note in dataset.notes)


def test_show(save):
    path = save("a;b;left\n1.234;?;no\n2.000;x;yes\n3.500;y;no\n")
    result = fsopt("show", path, "--target", "LEFT", "--set", "decimal=comma", "--set", "ignore=[]", "--json")
    facts = json.loads(result.stdout)
    assert [facts[key] for key in ("rows", "features", "missing", "target")] == [3, 2, 1, "left"]
    assert facts["classes"] == {"no": 2, "yes": 1}
    assert fsopt("show", "sonar").stdout.startswith("sonar: 208 rows, 60 features\nTarget: class")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "iris", "--set", "shet=1"], "Did you mean 'sheet'"),
        (["show", "iris", "--set", "dates=1"], "dates"),
        (["show", "iris", "--set", "ignore=[a"], "--set"),
        (["fetch", "sonnar"], "Did you mean 'sonar'"),
    ],
)
def test_bad_arguments(arguments, message):
    result = fsopt(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("second", [["--target", "plas"], ["--set", "target=plas"]])
def test_a_second_target_is_refused(second):
    result = fsopt("show", "pima", "--target", "class", *second)
    assert result.exit_code == 2 and "'class', 'plas'" in result.stderr


@pytest.mark.parametrize("control", ["\x1b]0;title\x07", "\x9b2J", "\x08\x08", "\u202e"])
def test_control_characters_are_not_printed(save, control):
    path = save(f"a{control}z,b,class\n" + f"x,1,p{control}q\ny,2,r\ny,4,p{control}q\n")
    for options in ([], ["--target", "nothing"], [f"--{control}"]):
        assert fsopt("show", path, *options).output.replace("\n", "").isprintable()


def test_any_script_is_printed_whatever_the_code_page(save):
    path = save("温度,class\n1,Łódź\n2,花\n4,花\n")
    result = CliRunner(charset="cp1252").invoke(main, ["datasets", "show", str(path)])
    assert "Łódź: 1, 花: 2" in result.stdout_bytes.decode()
