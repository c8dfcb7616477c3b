"""Threat models as users meet them: the limits hold, results name them, and what cannot follow is refused."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import bench
from bench.core.threat_model import ThreatModel
from bench.data.splits.choosing import find_split
from bench.models.registry import find_model
from tests.helpers import TINY, results

SHORT = {
    "prbcd": {"iterations": 4, "samples": 1, "block": 500, "swap_rounds": 1},
    "meta-pgd": {"iterations": 2, "samples": 1, "block": 500, "epochs": 3},
    "metattack": {"flips_per_step": 8},
    "adaptive": {"flips_per_step": 8},
    "features": {"looks": 1},
}
VICTIM = bench.GCN(epochs=10)
RUN = f"run --dataset {TINY} --model gcn --set gcn.epochs=10 --seeds 1"


def attacked_by(name, graph, **options):
    target = find_model("jaccard").instance.with_params({"epochs": 10}) if name == "adaptive" else VICTIM
    amount = {"budget": 1, "targets": find_split(graph, 0).test[:5]} if name == "nettack" else {"rate": 0.15}
    settings = {f"{name}.{key}": value for key, value in SHORT.get(name, {}).items()}
    return bench.attack(graph, method=name, target=target, set=settings, **amount | options)


@pytest.mark.parametrize("name", ["prbcd", "meta-pgd", "metattack", "adaptive", "dice", "random"])
def test_no_node_of_the_saved_graph_has_more_flips_than_half_its_degree(graph, name):
    attacked_by(name, graph, local_budget=0.5, out="out")
    [path] = Path("out/attacks").glob("*.npz")
    clean = graph.adjacency.toarray()
    flips, limits = (sp.load_npz(path).toarray() != clean).sum(1), clean.sum(1) // 2
    assert (flips <= limits).all() and (flips == limits)[limits > 0].any()
    assert flips.sum() // 2 == int(0.15 * graph.n_edges)


def test_a_local_budget_is_rounded_down_from_the_exact_product():
    star = sp.csr_array(np.pad(np.ones((1, 50)), ((0, 50), (1, 0))))
    assert ThreatModel(0.58).local_budgets(star + star.T).tolist() == [29] + [0] * 50


@pytest.mark.parametrize("name", ["prbcd", "meta-pgd", "dice", "nettack", "features"])
def test_permuting_hidden_test_labels_changes_no_flip(graph, name):
    split, labels = find_split(graph, 0), graph.labels.copy()
    labels[split.test] = np.random.default_rng(0).permutation(labels[split.test])
    targets = {"targets": split.test[:5]} if name == "nettack" else {}
    first, second = (
        attacked_by(name, each, split=split, hide_test_labels=True, **targets)
        for each in (graph, dataclasses.replace(graph, labels=labels))
    )
    assert first.digest == second.digest
    assert first.features is not None or (first.adjacency != graph.adjacency).nnz


def test_a_users_attack_gets_predictions_and_limits_and_is_held_to_them(graph):
    class Star(bench.Attack):
        knows_test_labels = True

        def perturb(self, task):
            is_right = task.labels == graph.labels
            assert is_right[task.train].all() and 0.5 < is_right[task.test].mean() < 1
            assert (task.label_probabilities.argmax(1) == task.labels).all()
            centre = task.local_budgets.argmax()
            partners = np.setdiff1d(np.flatnonzero(task.local_budgets), centre)
            return [(centre, node) for node in partners[: task.local_budgets[centre] + self.seed]]

    options = {"local_budget": "50%", "hide_test_labels": True}
    assert bench.attack(graph, 0.1, Star, **options).attack == "Star [local budget 0.5, no test labels]"
    with pytest.raises(RuntimeError, match=r"a local budget of 0\.5 and a degree of .* Keep to task\.local_budgets"):
        bench.attack(graph, 0.1, Star(seed=1), **options)


@pytest.mark.slow
def test_one_study_holds_two_attackers_and_a_saved_graph_keeps_its_own(cli):
    Path("two.toml").write_text(
        'models = ["gcn"]\nrates = [0, 0.1]\n'
        'attacks = ["dice", { attack = "dice", local_budget = 0.5, hide_test_labels = true }]'
    )
    cli(f"{RUN} --study two.toml --set dice.seed=1")
    table, name = results(), "dice (seed=1) [local budget 0.5, no test labels]"
    found = table.fillna({"local_budget": 0})[
        ["attack", "local_budget", "knows_test_labels", "inductive"]
    ].values.tolist()
    assert found == [["dice (seed=1)", 0, True, False]] * 2 + [[name, 0.5, False, False]] * 2

    [path] = Path("reports/latest/attacks").glob("*local*")
    cli(f"{RUN} --out again --attack", path)
    again = results("again").iloc[-1]
    assert (again.attack, again.local_budget, again.knows_test_labels) == (f"{name} (file)", 0.5, False)
    assert again.key == table.key.iloc[-1]
    for table_file in Path("again/tables").glob("custom*.tex"):
        assert "Threat model: local budget 0.5, no test labels." in table_file.read_text()

    [free] = set(Path("reports/latest/attacks").iterdir()) - {path}
    assert "Leave --local-budget out" in cli(f"{RUN} --local-budget 0.5 --attack", free, status=2)
    assert "Use --attack prbcd" in cli(f"{RUN} --inductive --attack", free, status=2)
    assert "made without test labels" in cli(f"{RUN} --hide-test-labels --attack", free, status=2)


def test_hiding_the_labels_from_an_attack_that_never_had_them_repeats_no_work(cli):
    cli(f"{RUN} --attack random --rate 5%")
    assert "0 fits to do" in cli(f"{RUN} --attack random --rate 5% --hide-test-labels --dry-run")
    assert "1 fits and 1 attacks to do" in cli(f"{RUN} --attack random --rate 5% --inductive --dry-run")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--local-budget 0", "Write 0.5 or 50%"),
        ("--local-budget half", "not 'half'"),
        ("--local-budget 0.5 --attack nettack", "Use --attack prbcd with a --rate"),
        ("--local-budget 0.5 --attack features", "Use --attack prbcd or meta-pgd"),
        ("--local-budget 0.5 --attack metattack-published", "Use --attack metattack or prbcd"),
        ("--inductive --attack meta-pgd", "Use --attack prbcd"),
        ("--inductive --attack metattack", "Use --attack prbcd"),
        ("--inductive --attack metattack-published", "Use --attack prbcd"),
        ("--inductive --attack nettack", "cannot follow --inductive"),
        ("--inductive --attack prbcd --budget 1", "cannot follow --inductive"),
        ("--inductive --attack prbcd --model rgsla,feature-first", "rgsla, feature-first cannot classify nodes"),
    ],
)
def test_what_cannot_follow_is_refused_before_any_work(cli, options, message):
    assert message in cli(f"{RUN} {options}", status=2)
    assert not list(Path().glob("reports/latest/attacks/*"))
