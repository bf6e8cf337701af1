"""Picks the site that a case asks for."""

import importlib.util
from collections.abc import Sequence

from bisector.case.schema import Case
from bisector.errors import Mistake
from bisector.lab.run_order import calls_sanitizer
from bisector.sites.inspection import InspectedSite
from bisector.sites.local import LocalSite
from bisector.sites.via import ViaSite


def open_site(case: Case, checkouts: Sequence[str] = ()) -> InspectedSite:
    if not case.needs_a_run:
        case = case.model_copy(update={"gpu": None})
    if case.also and calls_sanitizer(case.run):
        raise Mistake(
            "--also must choose the tool, but the run command calls compute-sanitizer itself. "
            "Give the bare program as --run, and the tool as --sanitizer."
        )
    if case.scheduler and case.via:
        raise Mistake("--scheduler and --via are two ways to reach a GPU. Give one.")
    if case.scheduler:
        if not importlib.util.find_spec("distributed"):
            raise Mistake("--scheduler needs Dask. Install this package as `.[cluster]`.")
        from bisector.sites.cluster import ClusterSite

        return ClusterSite(case)
    return ViaSite(case, checkouts) if case.via else LocalSite(case)
