"""What a user gives wins, and one user's model never disturbs another."""

import json
from pathlib import Path

import numpy as np
import pytest

import bench
from tests.helpers import TINY, model_file, results

RUN = f"run --dataset {TINY} --rate 0 --seeds 1"


@pytest.mark.slow
def test_a_given_parameter_wins_over_a_tuned_one_even_at_its_default(cli):
    cli(f"tune --dataset {TINY} --rate 0 --model gcn --set epochs=2,hidden=4 --trials 1")
    table = bench.run(datasets=TINY, models=bench.GCN(hidden=16), rates=0, seeds=1, jobs=0)
    assert {"hidden": 16, "epochs": 2}.items() <= json.loads(table.params[0]).items()


def test_an_instance_keeps_its_parameters_in_an_audit():
    table = bench.run(
        "audit", datasets=TINY, models=bench.GCN(hidden=3), attacks="dice", rates=0, seeds=1, set={"epochs": 1}, jobs=0
    )
    assert {json.loads(params)["hidden"] for params in table.params[table.model == "gcn"]} == {3}


def test_options_win_over_a_series_own_settings(cli):
    cli(f"tune --dataset {TINY} --rate 0 --model gcn --set epochs=2 --trials 1")
    Path("s.toml").write_text('models = [{ model = "gcn", params = "tuned", set = { epochs = 9 } }]')
    cli(f"{RUN} --study s.toml --set epochs=3 --params default")
    assert (json.loads(results().params[0])["epochs"], results().params_source[0]) == (3, "default")


def test_torchs_global_switches_do_not_reach_the_next_model(cli):
    model = model_file("""
        import torch
        assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
        torch.set_default_dtype(torch.float64), torch.set_grad_enabled(False)
        return Fit(np.zeros(150))
    """)
    cli(f"{RUN} --seeds 2 --model {model}")
    assert results().status.tolist() == ["ok", "ok"]


def test_two_files_each_get_their_own_helper(cli):
    models = []
    for name in "AB":
        Path(name).mkdir()
        Path(name, "helper.py").write_text(f"OWNER = {name!r}")
        body = f"import helper; assert helper.OWNER == {name!r}; return Fit(np.zeros(150))"
        models.append(model_file(body, name, f"{name}/model.py"))
    cli(f"{RUN} --seeds 2 --model {','.join(models)}")
    assert results().status.tolist() == ["ok"] * 4


def test_feature_weights_may_carry_gradients_and_come_without_a_graph(cli):
    model = model_file("import torch; return Fit(np.zeros(150), feature_weights=torch.ones(60, requires_grad=True))")
    cli(f"{RUN} --export --model {model}")
    [path] = Path("reports/latest/graphs/custom").iterdir()
    assert np.load(path)["feature_weights"].tolist() == [1] * 60


def test_a_scale_may_pass_one_by_rounding_alone(graph):
    assert bench.Defended(1.0000002).apply(graph.adjacency).max() == 1
    with pytest.raises(ValueError, match="between 0 and 1"):
        bench.Defended(1.01).apply(graph.adjacency)


class Pruning(bench.GCN):
    def fit(self, task):
        return super().fit(task.keep_edges(task.edges.sum(0) % 2 == 0))


class Described(Pruning):
    def defended(self, task):
        return bench.Defended(lambda i, j: (i + j) % 2 == 0)


def test_a_fits_module_gives_its_scores_or_refuses(graph):
    fit = bench.fit(Described(epochs=5), graph)
    np.testing.assert_allclose(fit.module(graph.features, graph.adjacency).detach(), fit.scores, atol=1e-4)
    module = bench.fit(Pruning(epochs=5), graph).module
    assert module.conv1.weight.shape == (60, 16)
    with pytest.raises(bench.InputError, match="defended"):
        module(graph.features, graph.adjacency)
