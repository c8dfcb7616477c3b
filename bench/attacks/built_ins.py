"""The built-in attacks by name."""

from pathlib import Path

from bench.core.built_ins import BuiltIns
from bench.core.errors import unknown
from bench.core.terms import PUBLISHED, PUBLISHED_NETTACK

_PLACES = {
    "metattack": "metattack.attack:Metattack",
    "adaptive": "adaptive:Adaptive",
    "meta-pgd": "meta_pgd:MetaPGD",
    "prbcd": "prbcd:PRBCD",
    "nettack": "nettack:Nettack",
    "features": "features:Features",
    "label-noise": "label_noise:LabelNoise",
    "dice": "dice:Dice",
    "random": "random_flips:RandomFlips",
}
ATTACKS = BuiltIns("bench.attacks", _PLACES)
DEFAULT = "default"  # the published graphs where they exist, else Metattack, or Nettack for targets


def names_graphs(text: str) -> bool:
    """Whether it stands for graphs that are already made, and not for an attack to run. Refuses what is neither."""
    name, published = text.strip().lower(), (PUBLISHED, PUBLISHED_NETTACK)
    if name in ATTACKS:
        return False
    if name in (DEFAULT, *published) or (Path(text).expanduser().exists() and not text.endswith(".py")):
        return True
    if ":" in text and text.rpartition(":")[2].isidentifier():
        return False
    raise unknown("attack", text, [*published, *ATTACKS], ", file.py:Class, or the path of an attacked graph")
