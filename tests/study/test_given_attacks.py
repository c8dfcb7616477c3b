"""An attacked graph that is passed back keeps its graph, its stage and its victim."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data.attacked.files import read_attacked, save_attacked
from bench.data.splits.choosing import find_split
from tests.helpers import TINY, query, results

MODEL = bench.GCN(epochs=10)
SHORT = {"prbcd.iterations": 4, "prbcd.samples": 1, "prbcd.block": 500}
OPTIONS = f"--dataset {TINY} --rate 10% --set gcn.epochs=10"
PRBCD = "--attack prbcd " + " ".join(f"--set {key}={value}" for key, value in SHORT.items())
SCORED = ["model", "seed", "stage", "test_accuracy", "key"]


def run(graph, attacks, **more):
    asked = {"models": MODEL, "rates": 0.1, "seeds": 1, "jobs": 0, "out": "out"}
    return bench.run(datasets=graph, attacks=attacks, **asked | more)


def use_in_fit(graph, attacked):
    return bench.fit(MODEL, graph, attacked)


def provenance_of(path):
    return json.loads(str(np.load(path)["provenance"]))


def rewrite(path, change):
    arrays = dict(np.load(path)) | {"provenance": json.dumps(change(provenance_of(path)))}
    np.savez(path, **arrays)


def as_format_1(provenance):
    """As version 0.2 wrote it."""
    newer = ("stage", "clean_features", "clean_labels")
    return {key: value for key, value in provenance.items() if key not in newer} | {"format": 1}


@pytest.mark.parametrize("use", [use_in_fit, run])
def test_an_attack_on_another_graph_is_refused(graph, use):
    attacked = bench.attack(graph, 0.1, "dice")
    same_size = bench.load_graph(f"{TINY}:seed=1")
    with pytest.raises(bench.InputError, match="whose edges are not those of"):
        use(same_size, attacked)
    with pytest.raises(bench.InputError, match="whose edges are not those of"):
        use(dataclasses.replace(graph, adjacency=bench.attack(graph, 0.01, "random").adjacency), attacked)
    with pytest.raises(bench.InputError, match=r"it has 150 nodes and .* has 90"):
        use(bench.load_graph("csbm:nodes=90"), attacked)
    with pytest.raises(bench.InputError, match=r"its rate is 0\.1, yet it flips"):
        use(same_size, bench.Attacked("mine", 0.1, attacked.adjacency, attacked.split))


@pytest.mark.slow
def test_other_features_refuse_an_attack_on_features_and_warn_of_one_on_edges(graph, capsys):
    class OneWord(bench.Attack):
        changes = "features"

        def perturb(self, task):
            features = task.features.toarray()
            features[0, 0] = 1 - features[0, 0]
            return features

    other = bench.load_graph(f"{TINY}:signal=0.9")
    assert (other.adjacency != graph.adjacency).nnz == 0
    on_features, on_edges = bench.attack(graph, 0.1, OneWord), bench.attack(graph, 0.1, "dice")
    save_attacked(path := Path("a.npz"), graph, on_features)
    for use in (lambda: run(other, on_features), lambda: use_in_fit(other, on_features), lambda: run(other, path)):
        with pytest.raises(bench.InputError, match="whose features are not those of"):
            use()
    with pytest.warns(UserWarning, match="with other features"):
        use_in_fit(other, on_edges)
    assert run(other, on_edges).status.tolist() == ["ok"]
    assert "with other features" in capsys.readouterr().err


def test_an_attacked_that_a_user_constructs_is_poisoning_as_given(graph):
    made = bench.attack(graph, 0.1, "dice")
    own = bench.Attacked("mine", 0.1, made.adjacency, made.split, {"target": "my notes", "stage": "pilot"})
    np.testing.assert_array_equal(use_in_fit(graph, own).scores, use_in_fit(graph, made).scores)
    assert run(graph, own)[SCORED].values.tolist() == run(graph, "dice", out="dice")[SCORED].values.tolist()
    rewired = bench.Attacked("rewired", 2.0, bench.load_graph(f"{TINY}:seed=1").adjacency, made.split)
    assert use_in_fit(graph, rewired).scores.shape == (150, 3)


@pytest.mark.slow
def test_evasion_from_python_scores_as_the_attack_itself_does(graph):
    attacked = bench.attack(graph, 0.1, "prbcd", target=MODEL, set=SHORT)
    expected = run(graph, "prbcd", set=SHORT, out="direct")
    assert attacked.stage == "evasion" and expected.stage.tolist() == ["evasion"]
    assert run(graph, attacked, seeds=3)[SCORED].values.tolist() == expected[SCORED].values.tolist()
    is_right = use_in_fit(graph, attacked).scores.argmax(1) == graph.labels
    assert is_right[attacked.split.test].mean() == pytest.approx(expected.test_accuracy[0])
    mlp = bench.MLP(epochs=5)
    np.testing.assert_array_equal(bench.fit(mlp, graph, attacked).scores, bench.fit(mlp, graph).scores)


@pytest.mark.slow
def test_pythons_attack_aims_at_the_model_that_fit_trains_even_where_tuned_values_exist(graph):
    bench.tune(datasets=graph, models="gcn", rates=0, space={"gcn.hidden": [4, 8]}, trials=1, out="out", jobs=0)
    attacked = bench.attack(graph, 0.1, "prbcd", target="gcn", set=SHORT, out="out")
    assert attacked.provenance["target_params"]["hidden"] == bench.GCN().hidden


def test_a_model_that_cannot_predict_on_other_edges_cannot_be_evaded(graph):
    class Labels(bench.Model):
        def fit(self, task):
            return bench.Fit(task.labels.clip(0))

    evasion = bench.Attacked("mine", 0.0, graph.adjacency, find_split(graph, 0), {"stage": "evasion"})
    with pytest.raises(bench.NotApplicable, match="without a method predict_on"):
        bench.fit(Labels, graph, evasion)


@pytest.mark.parametrize("written_as", [dict, as_format_1])
@pytest.mark.slow
def test_files_of_evasion_keep_their_stage_victim_and_seed(graph, cli, written_as):
    cli(f"run {OPTIONS} {PRBCD} --model gcn --seeds 2 --out direct")
    files = sorted(Path("direct/attacks").iterdir())
    assert [provenance_of(file)["format"] for file in files] == [3, 3]  # which older versions refuse
    for number, file in enumerate(files):
        rewrite(file, written_as)
        file.rename(f"{number}.npz")
    said = cli(f"run {OPTIONS} --attack 0.npz,1.npz --model gcn --seeds 1 --out again")
    assert results("again")[SCORED].values.tolist() == results("direct")[SCORED].values.tolist()
    assert "evasion attack on gcn as trained with seed 1" in said and "transfer" not in said
    [(about,)] = query("again/results.db", "SELECT about FROM runs")
    assert [entry["aimed_at"] for entry in json.loads(about)["attacks"]] == [["gcn (epochs=10)"]] * 2
    second = bench.attack(graph, 0.1, "1.npz")
    is_right = use_in_fit(graph, second).scores.argmax(1) == graph.labels
    assert is_right[second.split.test].mean() == pytest.approx(results("direct").test_accuracy[1])
    np.testing.assert_array_equal(use_in_fit(graph, second).scores, bench.fit(MODEL, graph, second, seed=1).scores)
    assert "transfer attack" in cli(f"run --dataset {TINY} --rate 10% --attack 0.npz --model mlp --out other")


def test_an_old_file_of_a_users_attack_says_when_its_stage_is_unknown(graph):
    save_attacked(path := Path("a.npz"), graph, bench.attack(graph, 0.1, "dice"))
    assert provenance_of(path)["format"] == 1
    rewrite(path, lambda provenance: as_format_1(provenance) | {"method": "Mine", "target_seed": 0})
    attacked = read_attacked(path, graph)
    assert attacked.stage == "poisoning" and "does not record the stage of Mine" in attacked.warnings[0]
    rewrite(path, lambda provenance: provenance | {"target_seed": 1})
    assert read_attacked(path, graph).stage == "evasion"
    rewrite(path, lambda provenance: provenance | {"format": 99})
    with pytest.raises(bench.InputError, match="a newer rgsla-bench wrote it"):
        read_attacked(path, graph)


@pytest.mark.slow
def test_an_audit_scores_a_file_of_evasion_at_both_stages(graph, cli):
    save_attacked(Path("a.npz"), graph, bench.attack(graph, 0.1, "prbcd", target=MODEL, set=SHORT))
    Path("audit.toml").write_text('kind = "audit"\nmodels = ["gcn"]\nseeds = 1\n')
    cli(f"run --study audit.toml {OPTIONS} --attack a.npz")
    stages = results().groupby("attack").stage.unique()
    assert [list(each) for each in stages] == [["evasion"], ["poisoning"]]
    assert stages.index[1].endswith("(file) as poisoning")
    page = Path("reports/latest/index.html").read_text("utf-8")
    assert "That one is evasion aimed at GCN as trained with seed 0." in page and "as poisoning</dt>" not in page
    assert "The trained model (GCN); the graph" in page
