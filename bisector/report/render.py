"""Fills the templates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from bisector.errors import Mistake
from bisector.model.text import percent, plural
from bisector.report.escape import Escaper, table
from bisector.report.view import AnyView
from bisector.system import folders

TEMPLATES_VARIABLE = "BISECT_KERNEL_TEMPLATES"

_PAGE = "report.md.j2"
_DROPPED_FIRST = ("runs", "commits", "cases", "hazards", "diff", "environment", "evidence")
"""The parts that go, in this order, when a report must be shorter. The verdict always stays."""
_FENCE = r"(?ms)(^(`{3,}).*?^\2$)"
_IN_EVERY_STAGE = re.compile(r"- \*\*(?:Rests on your word|Repaired\*\* with .*?, in order)")
"""Each stage words it a little differently, and once is enough."""
_ROUTINE = re.compile(
    r"- \*\*(?:A pass|Built with|Built:|Confidence|Counted as|Followed|Inferred|Measured|Not run"
    r"|Not tried|Other numbers|Racecheck|To look further|What that shows|With it)"
)


def markdown(
    views: Sequence[AnyView],
    escaper: Escaper,
    templates: Path | None,
    limit: int | None,
    chains: Sequence[object] = (),
    page: str | None = None,
) -> str:
    """`limit` is in bytes of UTF-8, which are never fewer than its characters."""
    environment = _environment(templates, escaper)
    environment.globals["chains"] = chains
    page = page or _PAGE
    if (own := _own(templates)) and (own / _PAGE).exists() and not (own / page).exists():
        page = _PAGE
    for count in range(len(_DROPPED_FIRST) + 1):
        # A user's own template may print text that passed through no filter.
        text = escaper.redactor.hide_known(
            _render(environment, page, views, _DROPPED_FIRST[:count])
        )
        if limit is None or len(text.encode()) <= limit:
            return text
    raise Mistake(f"the verdicts alone are over {limit:,} bytes. Join fewer, or mend the template.")


def _warnings(sections: Sequence[tuple[AnyView, Any]]) -> list[str]:
    """Every point that opens in bold is one, but for those that any report has."""
    fixes = [view for view, _ in sections if view.kind == "validate" and view.about]
    found: dict[str, tuple[str, list[AnyView]]] = {}
    for view, part in sections:
        for point in re.findall(r"(?m)^- \*\*.*", re.sub(_FENCE, "", part.evidence)):
            common = _IN_EVERY_STAGE.match(point)
            found.setdefault(common[0] if common else point, (point, []))[1].append(view)
    return [
        point + _which_fixes(views, fixes)
        for point, views in found.values()
        if not _ROUTINE.match(point)
    ]


def _which_fixes(warned: Sequence[AnyView], fixes: Sequence[AnyView]) -> str:
    """Nothing for a warning about all of them, or about another stage."""
    names = [view.code(view.about) for view in fixes if view in warned]
    is_about_some = len(names) < len(fixes) and all(view in fixes for view in warned)
    return f" This is about {', '.join(names)}." if is_about_some else ""


def _own(templates: Path | None) -> Path | None:
    return templates or (Path(folder) if (folder := os.getenv(TEMPLATES_VARIABLE)) else None)


def _environment(templates: Path | None, escaper: Escaper) -> jinja2.Environment:
    own = _own(templates)
    if own and not own.is_dir():
        raise Mistake(f"{own} is not a folder. Give the folder that holds your templates.")
    if own and not any(own.glob("*.md.j2")):
        raise Mistake(f"{own} holds no template. Name yours like the built-in report.md.j2.")
    search_path = [own, folders.bundled("templates")] if own else [folders.bundled("templates")]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(search_path, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        code=escaper.code, fence=escaper.fence, table=table, percent=percent, plural=plural,
        warnings=_warnings,
    )  # fmt: skip
    return environment


def _render(
    environment: jinja2.Environment, page: str, views: Sequence[AnyView], dropped: Sequence[str]
) -> str:
    try:
        sections = [
            (
                view,
                environment.get_template(f"{view.templates}{view.kind}.md.j2").make_module(
                    {"view": view, "dropped": dropped}
                ),
            )
            for view in views
        ]
        text = environment.get_template(page).render(sections=sections, dropped=dropped)
    except jinja2.TemplateSyntaxError as error:
        raise Mistake(
            f"{error.filename}, line {error.lineno}: {error.message} Mend the template."
        ) from None
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        raise Mistake(
            f"a template failed: {error}. See docs/reports.md for what it can use."
        ) from None
    # Blank lines are squeezed, except in fences.
    squeezed = re.sub(rf"{_FENCE}|\n{{3,}}", lambda found: found[1] or "\n\n", text)
    return squeezed.strip() + "\n"
