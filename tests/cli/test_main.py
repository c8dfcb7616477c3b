import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bench.models.registry import MODELS
from tests.helpers import TINY, model_file, results, start

RUN = f"run --dataset {TINY}"
SWEEP = f"sensitivity --dataset {TINY} --param"


@pytest.mark.parametrize(
    "line, message",
    [
        ("run", "Say what to run"),
        ("run --nope", "No such option"),
        ("run --study nope", "Unknown study 'nope'"),
        ("run --dataset corra", "Did you mean 'cora'"),
        ("report", "no results in reports/latest"),
        (f"{RUN} --rate 25", "Did you mean 25%?"),
        (f"{RUN} --rate 1", "Did you mean 1%?"),
        (f"{RUN} --timeout 0", "--timeout takes from"),
        (f"{RUN} --timeout 9 --scheduler tcp://127.0.0.1:1", "Leave --scheduler out"),
        (f"{RUN} --rate=-0.1", "from 0 to 100%"),
        (f"{RUN} --rate nan", "from 0 to 100%"),
        (f"{RUN} --rate lots", "not a number"),
        (f"{RUN} --seeds 0", "seeds: input should be greater than or equal to 1"),
        (f"{RUN} --params best", "'tuned' or 'default'"),
        (f"{RUN} --model gnc", "Valid: gcn, gat"),
        (f"{RUN} --model none.py:X", "There is no file none.py"),
        (f"{RUN} --model json:JSONDecoder", "or a subclass of bench.Model"),
        (f"{RUN} --attack netack", "Unknown attack"),
        (f"{RUN} --attack adaptive --model gcn", "needs a --model that it can be aimed at"),
        (f"{RUN} --split mine", "neither a seed"),
        (f"{RUN} --set alpha", "MODEL.NAME=VALUE"),
        (f"{RUN} --set rgsla.alpha=2", "rgsla: alpha must be"),
        (f"{RUN} --set rgsla.beta=2", "Valid: hidden"),
        (f"{RUN} --set jaccard.threshold=0", "Unknown model or attack in --set 'jaccard'"),
        (f"{RUN} --device tpu", "takes cpu, cuda"),
        (f"{RUN} --device cuda:{torch.cuda.device_count()}", "Use --device cpu"),
        (f"{SWEEP} beta", "alpha, tau, theta1"),
        (f"{SWEEP} tau,alpha,k", "one name, two names or all"),
        (f"{SWEEP} tau --range 5:1", "LOW:HIGH"),
        (f"{SWEEP} tau --values 0,1", "tau must be a number > 0"),
        (f"{SWEEP} patience --model gat", "Give --values or --range"),
        (f"{SWEEP} alpha,dropout --points 1000 --seeds 1000", "past the limit of 200,000"),
        (f"tune --dataset {TINY} --trials 1000000", "past the limit of 200,000"),
        ("run --dataset csbm:nodes=25000 --model rgsla --set prune=none", "Set prune=knn"),
        ("run --dataset csbm:features=900000 --model rgsla --set rank=full", "Set a lower rank"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(cli, line, message):
    output = cli(line, status=2).splitlines()[-1]
    assert output.startswith("Error: ") and message in output
    assert not list(Path().glob("reports/*/results.csv"))


@pytest.mark.parametrize(
    "source, message",
    [
        ("x = 1\nimport nothing_here", "m.py, line 2: cannot be imported: ModuleNotFoundError"),
        ("class Other: pass", "Valid: Other"),
        ("import bench\nclass M(bench.GCN):\n  x: float = bench.param(1.0)", "needs @dataclass(frozen=True)"),
    ],
)
def test_a_bad_model_file_is_explained(cli, source, message):
    Path("m.py").write_text(source)
    assert message in cli(f"{RUN} --model m.py:M", status=2)


def test_a_users_model_never_takes_the_name_of_a_built_in_one(cli):
    Path("m.py").write_text("import bench\nclass M(bench.GCN):\n  name = 'gcn'")
    cli(f"{RUN} --model m.py:M --rate 0 --seeds 1 --set epochs=1")
    assert results().model.tolist() == ["m.py:gcn"]


def test_hours_of_work_get_a_warning_first(cli):
    output = cli("run --model gcn,pro-gnn --dataset csbm:nodes=2500 --dry-run")
    assert "hours, most of all for pro-gnn" in output


def test_a_model_that_does_not_apply_is_shown_as_such(paper_data, cli):
    assert "n/a" in cli("run --dataset polblogs --model jaccard,knn-gcn --rate 0.25 --seeds 1")
    assert set(pd.read_csv("reports/latest/results.csv", keep_default_na=False).status) == {"n/a"}


def test_names_and_rates_are_taken_as_people_type_them(cli):
    cli(
        f"run --dataset {TINY.upper()} --attack DICE --seeds 1 --set GCN.Epochs=2",
        "--model",
        "GCN, gcn",
        "--rate",
        "10%, 0.1,",
    )
    assert results()[["attack", "rate", "model"]].values.tolist() == [["dice", 0.1, "gcn"]]


def test_a_rate_may_be_all_of_the_edges(cli):
    cli(f"{RUN} --attack random --rate 100% --model gcn --set epochs=1 --seeds 1")
    assert results().rate.tolist() == [1]


def test_a_run_says_what_cleaning_found_and_that_a_rate_flips_nothing(cli, graph):
    features, labels = np.tile(graph.features.toarray(), (2, 1)), np.tile(graph.labels, 2)
    np.savez("g.npz", edges=np.transpose(graph.adjacency.nonzero()), node_features=features, node_labels=labels)
    output = cli("run --dataset g.npz --attack dice --rate 0.1% --model gcn --set epochs=1 --seeds 1")
    assert all(text in output for text in ("Dropped 150 nodes", "0.1% rounds to no flips"))


def test_list_shows_every_model_and_its_parameters(cli):
    output = cli("list")
    assert all(f"Model {name}:" in output for name in MODELS) and "gamma1" in output and "audit" in output


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from bench.cli.main import main; main(['run', '--help']); print({'torch', 'numpy', 'pandas'} & "
        "set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--dataset" in output and output.endswith("set()\n")


@pytest.mark.slow
def test_a_model_file_may_be_the_first_to_import_a_part_of_the_package():
    """It takes a new process, in which the package is not imported whole."""
    with start(f"{RUN} --rate 0 --seeds 1 --model {model_file('return Fit(np.zeros(150))')} --jobs 0") as command:
        output = command.stdout.read()
    assert command.returncode == 0, output
