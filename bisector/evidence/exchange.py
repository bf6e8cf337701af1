"""Exports and imports evidence as one file of gzipped JSON, without the logs."""

import base64
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from bisector.errors import Mistake
from bisector.evidence.migration import Json, upgraded
from bisector.evidence.record import FORMAT, Investigation
from bisector.evidence.secrets import without_secrets
from bisector.evidence.shared_files import unused_hidden_files
from bisector.evidence.store import Store, to_json

MOST_EVIDENCE_BYTES = 512 << 20

Verify = Callable[[Investigation], object]
"""Checks an imported investigation. It raises ValueError or KeyError if the request or the findings
do not have the form that the command expects."""


class Bundle(BaseModel):
    format: int
    investigations: list[Investigation]
    files: dict[str, str]
    """Fixtures and patches in base64, by SHA-256."""
    named: list[str] = []
    """The IDs that were asked for. The other stages of their pipelines came with them."""


def _files_of(investigation: Investigation) -> set[str]:
    return {file.sha256 for file in investigation.spec.files}


def export_file(store: Store, ids: Sequence[str], file: Path) -> bool:
    """Export the investigations, with all stages of their pipelines, to `file`.

    Returns False if a secret had to be removed, because the export then cannot be resumed.
    """
    stored = list(map(store.load, dict.fromkeys(stage for id in ids for stage in store.stages(id))))
    private = unused_hidden_files(stored)
    for fixture in (file for investigation in stored for file in investigation.spec.fixtures):
        if fixture.path in private and store.file(fixture.sha256):
            fixture.sha256, fixture.is_emptied = store.keep(b""), True
    needed = sorted(set().union(*map(_files_of, stored)))
    investigations, contents = without_secrets(stored, {key: store.file(key) for key in needed})
    files = {sha256: base64.b64encode(content).decode() for sha256, content in contents.items()}
    bundle = Bundle(format=FORMAT, investigations=investigations, files=files, named=list(ids))
    file.write_bytes(gzip.compress(to_json(bundle).encode(), mtime=0))
    return not any(investigation.spec.redacted for investigation in investigations)


def read_file(file: Path, verify: Verify) -> tuple[Bundle, list[bytes]]:
    try:
        with gzip.open(file) as stream:
            text = stream.read(MOST_EVIDENCE_BYTES + 1)
        if len(text) > MOST_EVIDENCE_BYTES:
            raise Mistake(f"{file} unpacks to over {MOST_EVIDENCE_BYTES >> 20} MiB. Export less.")
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise Mistake(f"{file} has the newer format {data['format']}. Upgrade bisect-kernel.")
        bundle = Bundle.model_validate(data | {"investigations": _upgraded(data["investigations"])})
        contents = [base64.b64decode(content) for content in bundle.files.values()]
        present = {hashlib.sha256(content).hexdigest() for content in contents}
        for investigation in bundle.investigations:
            if (
                not re.fullmatch(r"[a-z]+-[0-9a-f]+", investigation.id)
                or _files_of(investigation) - present
            ):
                raise ValueError
            verify(investigation)
    except (
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        raise Mistake(
            f"{file} is damaged, or not from `bisect-kernel export`. Export it again."
        ) from None
    return bundle, contents


def _upgraded(records: list[Json]) -> list[Json]:
    def later_stages(first: str) -> list[str]:
        return [record["id"] for record in records if record["spec"].get("follows") == first]

    return [
        record
        | {"spec": upgraded(record["id"], record["spec"], partial(later_stages, record["id"]))}
        for record in records
    ]


def import_file(store: Store, file: Path, verify: Verify) -> list[str]:
    """Import an exported file, and return the IDs of the investigations that it was made for.

    An investigation that is already in the store is only extended, and never loses a run.
    """
    bundle, contents = read_file(file, verify)
    for content in contents:
        store.keep(content)
    for incoming in bundle.investigations:
        with store.claim(incoming.id), store.claim_pipeline(incoming.id):
            ours = _as_exported(store, incoming.id) if incoming.id in store.ids() else None
            if ours is None or (_continues(incoming, ours) and _adds_to(incoming, ours)):
                incoming.spec.imported = True
                store.put(incoming)
            elif not (_continues(ours, incoming) or _continues(incoming, ours)):
                raise Mistake(
                    f"{incoming.id} went on in two places, so neither holds the other's runs. "
                    "Import it under another BISECT_KERNEL_HOME."
                )
    names = [investigation.id for investigation in bundle.investigations]
    return [name for name in bundle.named if name in names] or names


def _as_exported(store: Store, name: str) -> Investigation:
    ours = store.load(name)
    return without_secrets([ours], {key: store.file(key) for key in _files_of(ours)})[0][0]


def _adds_to(later: Investigation, earlier: Investigation) -> bool:
    """True if `later` holds something that `earlier` lacks.

    An export that adds nothing must not replace the original, which still has its secrets.
    """
    is_same = (_extent(later), later.events) == (_extent(earlier), earlier.events)
    return not is_same or (earlier.verdict is None and later.verdict is not None)


def _extent(investigation: Investigation) -> tuple[int, int, bool]:
    """Measure how far an investigation has got, to tell which of two copies is further along.

    The pipeline's steps count too, since a pipeline goes on after its first stage's last run.
    """
    pipeline = investigation.spec.pipeline
    return (
        len(investigation.events),
        len(pipeline.steps if pipeline else ()),
        bool(pipeline and pipeline.finished),
    )


def _continues(later: Investigation, earlier: Investigation) -> bool:
    return _extent(later) >= _extent(earlier) and all(
        new == old or new.model_copy(update={"discarded": None}) == old
        for new, old in zip(later.events, earlier.events, strict=False)
    )
