import pytest

from bench.report import assets


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a small command's time."""
    monkeypatch.setattr(assets, "draw", lambda *_: {})
