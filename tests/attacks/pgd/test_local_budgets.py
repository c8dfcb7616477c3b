import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, minimize

from bench.attacks.pgd.losses import expected_correct, node_losses
from bench.methods.attack import AttackTask
from bench.nn.pgd.local_budgets import project_locally


@pytest.mark.parametrize("seed", range(4))
def test_the_projection_is_allowed_and_near_that_of_a_general_solver(seed):
    rng, ends = np.random.default_rng(seed), np.array(np.triu_indices(8, 1))
    values, limits, budget = rng.uniform(-0.5, 1.5, ends.shape[1]), rng.integers(1, 4, 8), 5 + seed
    rows = np.vstack([(ends[:, None] == np.arange(8)[:, None]).any(axis=0), np.ones(len(values))])
    bounds = np.append(limits, budget)
    exact = minimize(
        lambda p: np.square(p - values).sum(), 0 * values, method="SLSQP", bounds=[(0, 1)] * len(values),
        constraints=LinearConstraint(rows, ub=bounds), tol=1e-12,
    ).x  # fmt: skip
    found = project_locally(values, ends, budget, limits)
    assert (rows @ found <= bounds + 1e-9).all() and found.min() >= 0
    np.testing.assert_allclose(found, exact, atol=0.02)
    np.testing.assert_allclose(project_locally(values, ends, budget, limits, steps=1000), exact, atol=1e-4)


def test_without_test_labels_the_loss_is_the_expected_error(task):
    rng, nodes = np.random.default_rng(0), np.arange(task.n_nodes)
    probabilities, logits = rng.dirichlet(np.ones(3), task.n_nodes), rng.normal(size=(task.n_nodes, 3))
    guessing = AttackTask(**vars(task), test=nodes, budget=1, label_probabilities=probabilities)
    drawn_labels = (rng.random((2000, task.n_nodes, 1)) > probabilities.cumsum(1)).sum(2)
    correct = (drawn_labels == logits.argmax(1)).sum(1).mean()
    assert expected_correct(guessing, logits.argmax(1)) == pytest.approx(correct, abs=0.5)
    losses = node_losses(guessing, nodes, torch.tensor(logits), scale=1e4)
    assert float((1 - losses).sum() / 2) == pytest.approx(correct, abs=0.5)
