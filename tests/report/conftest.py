import pytest

from bench.report import drawing


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a small command's time."""
    monkeypatch.setattr(drawing, "draw", lambda *_: {})
