"""Each file of an output folder, damaged in turn."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from bench.cli.main import main
from tests.helpers import TINY, query, results

WHERE = f"--dataset {TINY} --attack dice --rate 0.1 --model gcn --set epochs=1"
TUNE, RUN = f"tune {WHERE} --trials 1", f"run {WHERE} --seeds 2"
DAMAGE = {
    "emptied": lambda content: b"",
    "one byte": lambda content: content[:1],
    "half": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "other JSON": lambda content: b'{"format": [1], "entries": 3, "tables/data.csv": 7}',
    "a JSON list": lambda content: b"[1, 2]",
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    out = tmp_path_factory.mktemp("sound")
    for line in (TUNE, f"{RUN} --export --metric macro-f1"):
        assert main(f"{line} --jobs 0 --out {out}".split()) == 0
    return out


@pytest.fixture
def out(sound):
    return Path(shutil.copytree(sound, "o"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name, lines, remedy",
    [
        ("results.db", [RUN, TUNE, "report"], "Restore it"),
        ("tuned.json", [RUN, TUNE], "move it away"),
        ("optuna.db", [TUNE], "Move it away"),
        ("report.json", [RUN, "report"], "--metric"),
    ],
    ids=["results.db", "tuned.json", "optuna.db", "report.json"],
)
@pytest.mark.slow
def test_a_damaged_store_is_named_with_a_remedy_and_nothing_is_changed(cli, out, name, lines, remedy, damage):
    path = out / name
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    before = contents(out)
    for line in lines:
        message = cli(f"{line} --out o", status=2).splitlines()[-1]
        assert str(path) in message and remedy in message
    assert contents(out) == before


@pytest.mark.parametrize("damage", ["emptied", "half"])
@pytest.mark.parametrize("name", ["results.db", "tuned.json", "optuna.db"])
def test_a_merge_of_a_damaged_folder_is_refused_whole(cli, out, name, damage):
    path = out / name
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert str(path) in cli("report --merge o --out all", status=2).splitlines()[-1]
    assert not query("all/results.db", "SELECT * FROM fits") and not Path("all/tuned.json").exists()


@pytest.mark.parametrize("name", ["results.db", "tuned.json", "optuna.db", "report.json"])
def test_the_remedy_works(cli, out, name):
    before = results(out)
    (out / name).rename("moved")
    cli(f"{TUNE} --out o")
    cli(f"{RUN} --out o")
    assert_frame_equal(results(out), before)


@pytest.mark.parametrize("damage", DAMAGE)
def test_files_that_follow_from_the_store_are_written_anew(cli, out, damage):
    cli("report --out o")  # its captions name the folder, which was copied
    before = contents(out)
    derived = [out / "index.html", out / "results.csv", *out.glob("tables/*"), *out.glob("figures/*")]
    derived += out.glob("attacks/*")
    for path in [*derived, out / ".assets.json"]:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert "Trained 0 fits" in cli(f"{RUN} --out o")
    assert [path for path, content in before.items() if content != path.read_bytes()] == [out / "results.db"]
    assert len(list(out.rglob("*_earlier-*"))) == len(derived)  # damage cannot be told from an edit


def test_a_report_whose_store_was_deleted_is_kept(cli, out):
    before = {name: (out / name).read_bytes() for name in ("results.csv", "index.html")}
    (out / "results.db").unlink()
    output = cli(f"{RUN} --seeds 1 --out o")
    for name, content in before.items():
        [kept] = out.glob(name.replace(".", "_earlier-*."))
        assert kept.read_bytes() == content and kept.name in output
    assert len(results(out)) == 1


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE trial_user_attributes SET value_json = substr(value_json, 2)",
        "UPDATE trial_params SET distribution_json = '{}'",
        "UPDATE trials SET state = 'COMPLETA'",
        "DELETE FROM trial_user_attributes",
        "DROP TABLE trials",
        "ALTER TABLE trials RENAME state TO stale",
        "UPDATE trial_user_attributes SET value_json = replace(value_json, 'hidden', 'hiden')",
    ],
)
def test_damage_within_optunas_rows_is_named(cli, out, sql):
    query(out / "optuna.db", sql)
    assert "optuna.db is damaged" in cli(f"{TUNE} --out o", status=2)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"hidden"', '"hiden"', "Did you mean 'hidden'?"),
        ('"hidden": 16', '"hidden": "many"', "hidden must be"),
        ('"hidden": 16', '"hidden": -16', "hidden must be"),
        ('"hidden": 16', '"hidden": null', "hidden must be"),
        ('"hidden": 16', '"hidden": [16]', "hidden must be"),
        ('"hidden": 16,', '"hidden": 16', "line 2"),
        ('"params"', '"parms"', "entry 1, params: field required"),
        ('"dataset"', '"datset"', "entry 1, dataset: field required"),
        ('"rate": 0.1', '"rate": "ten"', "entry 1, rate"),
        ('"trials": 1', '"trials": "one"', "entry 1, trials"),
        ('"trials": 1', '"cdoe": "x", "trials": 1', "entry 1, cdoe"),
        ('"task": "', '"task": "x', "entry 1, task"),
        ('"format": 2', '"format": "one"', "format"),
    ],
)
def test_a_typo_in_tuned_values_is_named(cli, out, old, new, message):
    path = out / "tuned.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    output = cli(f"{RUN} --out o", status=2).splitlines()[-1]
    assert str(path) in output and message in output and "Correct the file" in output


def test_tuned_values_may_be_edited_by_hand(cli, out):
    path = out / "tuned.json"
    edited = json.loads(path.read_text().replace('"hidden": 16', '"hidden": 8'))
    path.write_text(json.dumps(edited, indent=4), "utf-8-sig")
    cli(f"{RUN} --out o")
    assert {json.loads(params)["hidden"] for params in results(out).params} == {8}


def test_an_attacked_graph_with_a_damaged_header_is_written_anew(cli, out):
    [path] = out.glob("attacks/*")
    before = path.read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.npy", b"\x93NUMPY\x01\x00\x08\x00{'descr\n")
    cli(f"{RUN} --out o")
    assert path.read_bytes() == before
