"""report --merge, of folders that go on changing."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.helpers import TINY, model_file, query, results, studies

pytestmark = pytest.mark.slow

AUDIT = """
kind = "audit"
seeds = 2
rates = [0, 0.25]
attacks = ["random", "dice"]
"""
# A GCN that is interrupted at the seed that a file such as `stop1` names, but not in its trial.
INTERRUPTIBLE = """
if Path(f"stop{task.seed}").exists() and task.n_nodes == 150:
    raise KeyboardInterrupt
return super().fit(task)
"""
FIELDS = "x: float = param(0.5, low=0.0, high=1.0)"
GUESS = "return Fit(np.where(np.arange(150) < 150 * self.x, task.labels.clip(0), {}))"


def guesser(guess=0):
    return model_file(GUESS.format(guess), base="Model", fields=FIELDS)


def worst_cases(out):
    [path] = Path(out, "tables").glob("*-summary.csv")
    return pd.read_csv(path)


@pytest.fixture
def audit():
    Path("small.toml").write_text(AUDIT + f'models = ["{model_file(INTERRUPTIBLE)}"]')
    return f"run --study small.toml --dataset {TINY} --set epochs=20"


def interrupted(cli, line, seed):
    Path(f"stop{seed}").touch()
    cli(line, status=130)
    Path(f"stop{seed}").unlink()


def test_a_second_merge_brings_the_worst_case_of_an_audit_that_was_finished_since(cli, audit):
    interrupted(cli, f"{audit} --out server", seed=1)
    cli("report --merge server --out all")
    cli(f"{audit} --out server")
    assert "Merged server: 0 new runs" in cli("report --merge server --out all")
    assert "dice" in set(results("server").query("seed == 1").attack)  # only the second pass scores it with this seed
    assert_frame_equal(results("all"), results("server"))
    assert_frame_equal(worst_cases("all"), worst_cases("server"))


def test_an_unfinished_copy_of_an_audit_does_not_hide_the_finished_one(cli, audit):
    cli(f"{audit} --out all")
    expected = worst_cases("all")
    interrupted(cli, f"{audit} --out server", seed=1)
    cli("report --merge server --out all")
    assert_frame_equal(worst_cases("all"), expected)


def test_an_audit_whose_worst_graph_was_never_scored_is_marked(cli, audit):
    cli(f"{audit} --out o")
    assert "incomplete" not in worst_cases("o").Attacked[0]
    query("o/results.db", "DELETE FROM cells WHERE attack = 'dice' AND seed < 2")
    cli("report --out o")
    assert "incomplete" in worst_cases("o").Attacked[0]


def test_a_second_merge_brings_importances_that_were_found_since(cli):
    body = f"if Path(f'stop{{task.seed}}').exists() and task.n_nodes == 150: raise KeyboardInterrupt\n{GUESS.format(0)}"
    model = model_file(body, base="Model", fields=f"{FIELDS}; y: float = param(0.5, low=0.0, high=1.0)")
    line = f"sensitivity --dataset {TINY} --rate 0 --seeds 2 --param all --points 8 --model {model} --out server"
    interrupted(cli, line, seed=1)
    cli("report --merge server --out all")
    cli(line)
    cli("report --merge server --out all")
    [path] = Path("server/tables").glob("sensitivity*.csv")
    assert Path("all/tables", path.name).read_bytes() == path.read_bytes()


def test_a_second_merge_follows_a_model_back_to_its_earlier_version(cli):
    line = f"run --dataset {TINY} --rate 0 --seeds 1 --out server --model"
    for guess in (0, 1, 0):
        cli(f"{line} {guesser(guess)}")
        cli("report --merge server --out all")
        assert_frame_equal(results("all"), results("server"))


def test_merging_an_unchanged_folder_again_changes_nothing(cli):
    line = f"run --dataset {TINY} --rate 0 --seeds 1 --model"
    cli(f"{line} {guesser(0)} --out server")
    cli("report --merge server --out all")
    cli(f"{line} {guesser(1)} --out all")
    before = results("all")
    cli("report --merge server,all --out all")
    assert_frame_equal(results("all"), before)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_attacked_graphs_are_merged_and_none_is_overwritten(cli):
    attack = f"attack --dataset {TINY} --attack dice"
    cli(f"{attack} --rate 0.1,0.2 --out server")
    cli(f"{attack} --rate 0.1 --out all")
    [own] = Path("all/attacks").iterdir()
    [other] = Path("server/attacks").glob("*0.2.npz")
    own.write_bytes(earlier := other.read_bytes())  # another graph under a name that both folders use
    theirs = files_in("server")
    assert f"{own} held something else" in cli("report --merge server --out all")
    assert "held something else" not in cli("report --merge server --out all")
    [kept] = Path("all/attacks").glob("*_earlier-*")
    assert kept.read_bytes() == earlier and files_in("server") == theirs
    kept.unlink()
    assert files_in("all/attacks") == files_in("server/attacks")


def test_a_damaged_attacked_graph_is_named_and_left_out(cli):
    cli(f"attack --dataset {TINY} --attack dice --rate 0.1 --out server")
    shutil.copytree("server", "all")
    [path] = Path("server/attacks").iterdir()
    sound = files_in("all/attacks")
    path.write_bytes(path.read_bytes()[:500])
    assert f"{path} is damaged and was not merged" in cli("report --merge server --out all")
    assert files_in("all/attacks") == sound


def trials(out):
    return {study.study_name: [(each.params, each.value) for each in study.trials] for study in studies(out)}


def test_searches_and_sweeps_are_merged_trial_by_trial(cli):
    where = f"--dataset {TINY} --rate 0 --model {guesser()}"
    cli(f"tune {where} --trials 2 --out server")
    cli(f"sensitivity {where} --param x --values 0,1 --seeds 1 --params default --out laptop")
    cli("report --merge server,laptop --out all")
    cli(f"tune {where} --trials 5 --out server")
    theirs = files_in("server")
    for _ in range(2):
        cli("report --merge server,laptop --out all")
        assert trials("all") == trials("server") | trials("laptop")
    assert sorted(map(len, trials("all").values())) == [2, 5] and files_in("server") == theirs
