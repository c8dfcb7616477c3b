"""Finding an attack: a built-in one by its name, or a user's."""

from bench.attacks.built_ins import ATTACKS
from bench.methods.attack import Attack
from bench.methods.registry import Registry

find_attack = Registry(
    "attack", ATTACKS, Attack, ("perturb", "steps"), "a subclass of bench.Attack with a method perturb(self, task)"
).find
