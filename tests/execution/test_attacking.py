import numpy as np

from bench.attacks.flips import FlipLog
from bench.attacks.metattack import Tactics
from bench.data.splits import find_split
from bench.execution import attacking
from bench.execution.attacking import Stretch
from bench.execution.jobs import Attack, AttackJob
from bench.models.registry import find_model


def test_an_adaptive_attack_is_the_same_wherever_it_is_interrupted(graph, monkeypatch):
    attack = Attack("a", "metattack", Tactics(), find_model("rgsla").with_params({"rounds": 3}), refresh=4)

    def flips(budgets):
        log = FlipLog()
        for budget in budgets:
            while log.reached < budget:
                function, *arguments = AttackJob(graph, find_split(graph, 0), attack, budget).call(Stretch(log))
                stretch = function(*arguments)
                assert stretch.error is None
                log = stretch.log
        return log.rows

    whole = flips([10])
    monkeypatch.setattr(attacking, "_STRETCH_SECONDS", -1000)
    np.testing.assert_array_equal(flips([3, 10]), whole)
