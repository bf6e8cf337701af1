"""Someone else's commands run only when the user asks for them by their ID."""

from pathlib import Path

from bisector.errors import Mistake
from bisector.evidence.record import Fixture
from bisector.evidence.store import Store
from bisector.system.redaction import HIDDEN


def _members(store: Store, name: str) -> list[str]:
    first = store.first_of(name)
    return [first, *store.followers(first)]


def is_imported(store: Store, name: str) -> bool:
    """Whether any stage of its chain is. In older evidence only the logs' place shows it."""
    for investigation in map(store.load, _members(store, name)):
        logs = (Path(run.log) for run in investigation.runs if run.log)
        if investigation.spec.imported or any(not it.is_relative_to(store.folder) for it in logs):
            return True
    return False


def actions(store: Store, name: str) -> str:
    """What resuming it would run and write. Escapes keep a command from hiding on a terminal."""
    lines: list[tuple[str, str | None]] = []
    for spec in map(store.spec, _members(store, name)):
        for case in (spec.case, *([spec.chain.case] if spec.chain else [])):
            lines += [("build", case.build), ("run", case.run), ("via", case.via)]
            lines += [("scheduler", case.scheduler), ("over", case.over)]
            lines += [("with", pin) for pin in case.pins]
        lines += [
            ("file", its.path) if isinstance(its, Fixture) else ("patch", its.name)
            for its in spec.files
        ]
        lines.append(("writes", spec.save_patch))
    return "\n".join(
        f"  {label}: {text if text.isprintable() else ascii(text)}"
        for label, text in dict.fromkeys(lines)
        if text
    )


def require_whole(store: Store, name: str) -> None:
    if any(store.spec(its).redacted for its in _members(store, name)):
        raise Mistake(
            f"{name} cannot be resumed here: its commands or files held a secret, which the export "
            f"replaced with {HIDDEN}. Ask the question again with your own; `report` shows how."
        )
