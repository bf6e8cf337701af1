"""Investigations at a glance, for the terminal."""

from typing import Any

from bisector.driver.progress import label, outcome_of
from bisector.evidence.record import Investigation
from bisector.evidence.store import Store
from bisector.report.render import view_of
from bisector.report.view import View


def summary(investigation: Investigation, store: Store) -> dict[str, Any]:
    view = view_of(investigation)
    data = View.as_json(view)
    if store.is_running(view.id):
        data |= {"state": "running", "headline": store.status(view.id) or "starting"}
    else:
        data |= {"state": "resumable" if view.is_resumable else "finished"}
    return data | {"created": investigation.created}


def run_lines(investigation: Investigation) -> list[str]:
    runs = [(event.run, event.discarded) for event in investigation.events if event.run]
    return [
        f"{number:>5}  {label(run.subject)}: {outcome_of(run)}"
        + ", discarded" * bool(discarded)
        + f"  {run.log}"
        for number, (run, discarded) in enumerate(runs, 1)
    ]
