"""The one place that knows what earlier releases recorded of a run. It rewrites that once, as `records` has it."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from bench.core.terms import EDGES, FEATURES, POISONING
from bench.store.checksums import SOUND

Record = dict[str, Any]
_RENAMED = {"series": "variant", "lines": "variants", "coarse": "quick", "floor": "edge_free"}
_CHANGE_NO_RESULT = ("--jobs", "--scheduler", "--export", "--timeout")
_RUN: Record = {"commit": "", "definition": None, "protocol": None, "threat_models": {}, "stale_shipped": {}}
_VARIANT: Record = {"note": "", "own_code": None, "access": None, "keeps_clean_graph": [], "random": False, "space": {}}
_ATTACK: Record = {
    "budget": None, "changes": EDGES, "stage": POISONING, "seed": None, "remark": "", "warnings": [], "about": None,
}  # fmt: skip


def upgrade_runs(db: sqlite3.Connection) -> None:
    """To format 3, whose columns the tables already have."""
    runs = db.execute(f"SELECT id, study, about, findings FROM runs WHERE {SOUND}").fetchall()
    for number, study, about, findings in runs:
        run = _run(study, json.loads(about) | json.loads(findings))
        query = f"SELECT 1 FROM cells WHERE run = ? AND {SOUND} AND params_source NOT IN ('default', '')"
        run["uses_folder"] = bool(db.execute(f"{query} AND params_source NOT LIKE '%shipped%'", [number]).fetchone())
        later = {"last_asked": run.pop("last_asked")} if "last_asked" in run else {}
        update = "UPDATE runs SET about = ?, findings = ?, checksum = NULL WHERE id = ?"
        db.execute(update, (json.dumps(run), json.dumps(later), number))
        update = f"UPDATE cells SET own_attack = ? WHERE run = ? AND attack = ? AND variant = ? AND {SOUND}"
        db.executemany(update, [(own, number, *place) for place, own in _own_attacks(run).items()])


def _run(study: str, old: Record) -> Record:
    run = _RUN | _renamed(old)
    for key in ("remarks", "importances", "searches"):
        run[key] = list(map(_renamed, run.get(key, [])))
    run["remarks"] = [{"kind": "see the report"} | entry for entry in run["remarks"]]
    for name, graph in run["graphs"].items():
        graph.setdefault("title", name)
        graph["splits"] = {name: {"majority": None} | split for name, split in graph["splits"].items()}
    run["variants"] = {label: _variant(variant) for label, variant in run["variants"].items()}
    if run["kind"] == "importance":  # a tuning study without its sweeps
        run["kind"] = "tuning"
        run["variants"] = {label: each | {"random": True} for label, each in run["variants"].items()}
    run["attacks"] = [_attack(run, entry) for entry in run["attacks"]]
    return run | {"options": _options(study, run.get("options"))}


def _renamed(old: Record) -> Record:
    return {_RENAMED.get(key, key): value for key, value in old.items()}


def _variant(old: Record) -> Record:
    variant = _VARIANT | {"title": old["model"]} | _renamed(old)
    if variant["access"] == "stand-in":
        variant["access"] = "surrogate"
    for spec in variant["varied"].values():
        is_range = len(spec["range"]) == 2 and not any(isinstance(end, str | bool) for end in spec["range"])
        spec.setdefault("has_choices", not is_range)
        spec.setdefault("help", "")
    return variant


def _attack(run: Record, old: Record) -> Record:
    entry = _ATTACK | old
    if about := entry["about"]:
        about.setdefault("title", about["name"])
    # Format 1 recorded only the victim's model, and aimed the attack at that model's first variant.
    victims = [label for label, variant in run["variants"].items() if variant["model"] == entry["target"]]
    entry.setdefault("aimed_at", victims[:1])
    exact = entry["rate"] * run["graphs"][entry["dataset"]]["edges"]
    on_edges = int(exact) if entry["budget"] is None else round(exact)
    entry.setdefault("allowed_flips", entry["flips"] if entry["changes"] == FEATURES else on_edges)
    return entry


def _options(study: str, old: Record | None) -> Record | None:
    """Format 2 kept the options of the whole command, which may have run several studies."""
    if not old:
        return None
    given = {flag: values for flag, values in old["given"].items() if flag not in _CHANGE_NO_RESULT}
    if "--all" not in given and len(given.get("--study", [])) < 2:
        return old | {"given": given}
    if "--set" in given or "--space" in given:  # which of them this study took was not recorded
        return None
    source = next((each for each in given.get("--study", []) if Path(each).stem.lower() == study.lower()), study)
    others = {flag: values for flag, values in given.items() if flag not in ("--all", "--study")}
    return old | {"given": {"--study": [source]} | others}


def _own_attacks(run: Record) -> dict[tuple[str, str], str]:
    """The `own_attack` of each aimed attack and variant. A sweep attacked only its base setting, so it has none."""
    if any(variant["varied"] for variant in run["variants"].values()):
        return {}
    found = {}
    for entry in run["attacks"]:
        if entry["aimed_at"] and "file" not in entry["provenance"]:
            name = entry["attack"]
            victim = next((each for each in entry["aimed_at"] if f"-{each}" in name), entry["target"])
            for label, variant in run["variants"].items():
                is_own = label in entry["aimed_at"] or (variant["edge_free"] and entry["changes"] == EDGES)
                found[name, label] = name.replace(f"-{victim}", "", 1) if is_own else ""
    return found
