import numpy as np
import pytest
import scipy.sparse as sp

import bench
from bench.runtime.diagnostics import diagnose, same_label_ratio
from bench.study.definition import make_study
from bench.study.session import Setup
from bench.workflow import run_studies
from tests.helpers import TINY


def test_the_same_label_ratio_by_hand():
    weights = np.array([[0, 3, 1, 9], [3, 0, 0, 0], [1, 0, 0, 0], [9, 0, 0, 0]], float)
    np.testing.assert_array_equal(
        same_label_ratio(sp.csr_array(weights), np.array([0, 0, 1, -1])), [0.75, 1, 0, np.nan]
    )


def test_diagnostics_equal_their_dense_formulas(graph):
    attacked = bench.attack(graph, 0.2, "dice")
    used = bench.fit("rgsla", graph, attacked).graph
    found = diagnose(graph, attacked, used, None)
    mixed, x, clean, observed = (
        m.toarray().astype(float) for m in (used, graph.features, graph.adjacency, attacked.adjacency)
    )
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    scale = (mixed.sum(1) + 1) ** -0.5
    n = scale[:, None] * (mixed + np.eye(150)) * scale
    lengths = np.linalg.norm(n @ x, axis=1)
    assert found["upper_term"] == pytest.approx(lengths.max(), rel=1e-4)
    assert found["lower_term"] == pytest.approx((lengths * n.sum(1)).min(), rel=1e-4)
    assert found["alignment"] == pytest.approx(np.linalg.norm(mixed @ x, 2), rel=1e-3)
    for kind, edges in {
        "clean": observed * clean > 0,
        "injected": observed > clean,
        "added": (mixed > 0) & (observed == 0),
    }.items():
        assert found[f"{kind}_weight"] / found[f"{kind}_edges"] == pytest.approx(mixed[edges].mean(), rel=1e-4)


def test_a_fit_that_a_later_study_describes_is_trained_once():
    fields = {"datasets": [TINY], "models": [{"model": "gcn", "set": {"epochs": 2}}], "rates": [0], "seeds": 2}
    studies = [make_study(fields | {"name": kind, "kind": kind}) for kind in ("comparison", "structure")]
    summary = run_studies(studies, Setup(jobs=0))
    assert summary.fits_trained == 2 and summary.report.sections["structure"].blocks
