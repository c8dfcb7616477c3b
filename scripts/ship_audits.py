"""Bring the audits in studies/paper/audits up to date. Needs the paper's graphs.

Flips that are already shipped are kept, and so is every result whose code has not changed. An evasion attack is
fitted to trained weights, so name it with --anew once a model trains to other ones. To make all attacks anew, delete
the graph's file first.
"""

import argparse
from pathlib import Path

from bench.data.catalogue import PAPER_GRAPHS
from bench.execution.fit_result import FAILED
from bench.experiments.execute import execute
from bench.experiments.overrides import Overrides, apply_overrides
from bench.experiments.plan import make_plan
from bench.experiments.session import Setup, open_session
from bench.experiments.shipped_audit import audit_path, save_audit, shipped_audit
from bench.experiments.study import find_study


def ship(dataset: str, left_out: list[str], anew: list[str], setup: Setup) -> None:
    [study] = apply_overrides([find_study("audit")], Overrides(datasets=[dataset]))
    study = study.changed(models=[series for series in study.models if series.model not in left_out])
    with open_session(setup, [study]) as session:
        first = make_plan(session, study).fits[0].job
        if shipped := shipped_audit(first.graph, first.attacked.split):
            shipped.outdated = anew
        fits = execute(session, make_plan(session, study))
        results = [(fit.job, session.store.outcome(fit.job.key)) for fit in fits]
        if session.runner.failures or any(not result or result.status == FAILED for _, result in results):
            raise SystemExit(f"Some jobs on {dataset} failed, so its audit stays as it was.")
        path = audit_path(first.graph, first.attacked.split)
        save_audit(path, [fit.scenario for fit in fits if fit.scenario.made], results, study.seeds)
        print(f"{path.name}: {path.stat().st_size / 1e3:,.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=PAPER_GRAPHS)
    parser.add_argument("--without", default="", help="models to leave out, comma-separated")
    parser.add_argument("--anew", default="", help="attacks to make again, such as prbcd-gat, comma-separated")
    parser.add_argument("--out", type=Path, default=Path("reports/shipping"), help="where the work is kept")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for dataset in arguments.datasets:
        ship(dataset, arguments.without.split(","), arguments.anew.split(","), Setup(arguments.out, arguments.jobs))


if __name__ == "__main__":
    main()
