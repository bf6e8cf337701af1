"""Stops an investigation if an outside file that its commands use has changed since it began."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from bisector.errors import Mistake
from bisector.model.events import Build, Run, has_unseen_builds, inputs_of
from bisector.model.paths import TEST_PATH
from bisector.model.reading import Reading
from bisector.model.seen import Seen
from bisector.model.text import listed
from bisector.model.variant import Variant
from bisector.system.fingerprint import is_a_log


def changed_conditions(names: Iterable[str]) -> Mistake:
    return Mistake(
        f"changed since this investigation began: {listed(names, 8)}. Runs under other "
        "conditions are not pooled: restore them, or begin a new investigation."
    )


class Observations:
    """Checks that the outside files which builds and runs read stay the same.

    It also removes from each `Seen` the files that an earlier build or run has already recorded, to
    keep the stored evidence small.
    """

    def __init__(
        self,
        earlier: Sequence[Build | Run],
        commands: str,
        tracked: Callable[[], Collection[str]],
        emptied: Collection[str],
    ) -> None:
        """`tracked` returns the files and folders that git tracks in the user's checkout.

        `emptied` lists the files from `--file` that are empty because `export` left out their
        content. A command that reads one of them stops the investigation.
        """
        self._emptied = emptied
        self._inputs, self._tracked = inputs_of(earlier), cache(tracked)
        self._has_unseen_builds = has_unseen_builds(earlier)
        self._named = {word.removeprefix("./") for word in re.findall(r"[\w./+-]+", commands)}
        self._reads: defaultdict[Variant, set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def of_build(self, build: Build) -> Build:
        self._require_content(None if build.fresh and build.reads is None else build.reads or ())
        if build.seen is None:
            return build
        self._has_unseen_builds |= bool(build.seen.blind)
        # A failed build records no outside files. One of them may have caused the failure, and the
        # user must be able to fix that file and resume.
        if build.error:
            seen = replace(build.seen, inputs={}, newer=self._missing_fixtures(build.seen))
            return replace(build, seen=replace(seen, lacked=self._untracked(seen)))
        return replace(build, seen=self._only_new(build.variant, build.seen))

    def of_run(
        self, variant: Variant, reading: Reading, seen: Seen | None
    ) -> tuple[Reading, Seen | None]:
        self._require_content(seen.reads if seen and not seen.blind else None)
        if seen is None:
            return reading, None
        seen = replace(seen, missed_in_installs=())
        if reading.outcome == "untestable":
            seen = replace(seen, inputs={})
        failed_early = reading.outcome != "pass" and not reading.count
        missing = self._missing_fixtures(seen)
        # If a script was missing and the run read nothing from the copy, this commit lacks the test
        # script itself, and the failure says nothing about the bug.
        scripts = [name for name in missing if name.endswith((".py", ".sh"))]
        if failed_early and scripts and not seen.reads:
            script = min(scripts)
            reason = f"this commit does not have {script}. Carry it back with --file {script}"
            reading = Reading("untestable", reason, "fixture", reading.exit_code)
        seen = replace(seen, newer=missing if failed_early else ())
        return reading, self._only_new(variant, seen)

    def _require_content(self, reads: Collection[str] | None) -> None:
        """Stop if a command may have read an emptied file. `reads` is None if it is unknown."""
        if needed := [path for path in self._emptied if reads is None or path in reads]:
            raise Mistake(
                f"a command may need {needed[0]}, a hidden file whose content the export left out. "
                "Get that file, and run the command again; `report` shows how."
            )

    def _missing_fixtures(self, seen: Seen) -> tuple[str, ...]:
        """Return the test files that the command looked for in the copy, but only the checkout has.

        A file counts if git tracks it, and the command names it or its path looks like a test's.
        """
        wanted = (name for name in seen.lacked if name in self._named or TEST_PATH.search(name))
        return tuple(name for name in wanted if name in self._tracked())

    def _untracked(self, seen: Seen) -> tuple[str, ...]:
        return tuple(name for name in seen.lacked if name not in self._tracked())

    def _only_new(self, variant: Variant, seen: Seen) -> Seen:
        """Remove what is already recorded. Raises `Mistake` if a recorded input has changed."""
        if self._has_unseen_builds:
            seen = replace(seen, inputs={})
        with self._lock:
            new = {path: now for path, now in seen.inputs.items() if path not in self._inputs}
            changed = [
                path for path, now in seen.inputs.items() if self._inputs.get(path, now) != now
            ]
            if changed := sorted(path for path in changed if not is_a_log(path)):
                raise changed_conditions(changed)
            self._inputs |= new
            reads = tuple(path for path in seen.reads if path not in self._reads[variant])
            self._reads[variant].update(reads)
        return replace(seen, reads=reads, inputs=new, lacked=self._untracked(seen))
