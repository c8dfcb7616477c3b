"""What a release stored opens in every later one. Each folder here was written once and is never rewritten."""

import html
import json
import re
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import bench
from bench.data.attacked.files import count_flips, read_attacked
from bench.models.registry import find_model
from bench.store.tuned import TunedValues, task_digest
from tests.helpers import query, results

FOLDERS = sorted(Path(__file__).parent.glob("format*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_folder_opens_whole(folder, cli):
    out = Path(shutil.copytree(folder, "out", ignore=shutil.ignore_patterns("results.csv")))
    cli("report --out out")
    expected = results(folder)
    assert_frame_equal(results(out)[expected.columns], expected)
    assert len(list(out.glob("figures/*.csv"))) == 4

    graph = bench.load_graph("csbm:nodes=60:features=50:classes=2")
    attacked = read_attacked(out / "attacked.npz", graph)
    assert count_flips(graph, attacked.adjacency) == int(0.1 * graph.n_edges)
    [entry] = json.loads((folder / "tuned.json").read_text())["entries"]
    gcn = find_model("gcn")
    [tuned] = TunedValues(out).matching(gcn, lambda each: each["task"] == task_digest(gcn, graph, attacked))
    assert tuned.values == entry["params"] and not tuned.is_stale


@pytest.mark.slow
@pytest.mark.figures
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_its_figures_are_drawn(folder, cli):
    out = Path(shutil.copytree(folder, "out"))
    cli("report --out out")
    assert len(list(out.glob("figures/*.png"))) == 4


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_its_captions_give_its_commands_as_they_were_typed(folder, cli):
    out = Path(shutil.copytree(folder, "out"))
    cli("report --out out")
    captions = re.findall("<figcaption.*", (out / "index.html").read_text("utf-8"))
    shown = {html.unescape(command) for text in captions for command in re.findall("<code>(.*?)</code>", text)}
    assert shown == {command for (command,) in query(out / "results.db", "SELECT command FROM runs")}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_its_studies_stay_when_a_new_command_adds_to_it(folder, cli):
    out = Path(shutil.copytree(folder, "out", ignore=shutil.ignore_patterns("results.csv")))
    cli(
        "run --dataset csbm:nodes=60:features=50:classes=2 --model jaccard --attack dice --rate 10% --seeds 1 --out out"
        " --set epochs=2"
    )
    assert set(results(folder).key) < set(results(out).key)


def test_stored_targets_and_features_open():
    graph, folder = bench.load_graph("csbm:nodes=60:features=50:classes=2"), Path(__file__).with_name("format2")
    targeted, changed = (read_attacked(folder / name, graph) for name in ("targeted.npz", "features.npz"))
    assert (targeted.budget, targeted.split.test.tolist()) == (2, [5, 6, 8])
    assert (changed.features != graph.features).nnz == int(0.1 * graph.features.nnz)
    assert not targeted.warnings and not changed.warnings


@pytest.mark.slow
def test_the_commands_of_ce6b785_train_nothing_again_in_its_folder(cli):
    """It has aimed, targeted and transferred attacks, a sweep and an audit, in format 2."""
    folder = Path(__file__).with_name("ce6b785")
    out = Path(shutil.copytree(folder, "old", ignore=shutil.ignore_patterns("results.csv")))
    cli("report --out old")
    expected = results(folder)
    assert_frame_equal(results(out)[expected.columns], expected)
    fits = query(out / "results.db", "SELECT key FROM fits")
    for (command,) in query(out / "results.db", "SELECT command FROM runs ORDER BY id"):
        cli(command.removeprefix("python -m bench"), "--params", "default")
        now = query(out / "results.db", "SELECT key FROM fits")
        assert set(now) > set(fits) if "audit" in command else now == fits  # today's audit protocol asks for more
