import sys

import pytest


@pytest.fixture(autouse=True)
def own_modules(monkeypatch, tmp_path):
    """What is in the folder `importable` can be imported, and is forgotten afterwards."""
    monkeypatch.setattr(sys, "path", [str(tmp_path / "importable"), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]
