"""Begins or resumes the investigation of one command, and drives it to its verdict."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bisector.answers.answer import AnyAnswer, stored_form
from bisector.case.schema import Case
from bisector.errors import Mistake, UntestableEnd
from bisector.evidence.record import Investigation
from bisector.execution.driver import Driver, Limits
from bisector.execution.executors.interface import Executor
from bisector.execution.progress import Progress
from bisector.execution.shake.delay_sampler import DelaySampler
from bisector.execution.usage.observations import Observations
from bisector.execution.versions.installed import InstalledVersions
from bisector.execution.workbench import Workbench
from bisector.investigation.conditions import require_same_conditions
from bisector.investigation.experiment import A, Context, Experiment, R
from bisector.investigation.invocation import Invocation
from bisector.investigation.recorder import Recorder
from bisector.investigation.safeguards import Safeguards, TakesArtifacts
from bisector.investigation.sources import Sources
from bisector.investigation.spec import Subject, new_spec
from bisector.investigation.versions import require_usable_axes
from bisector.model.findings import Conclusion
from bisector.report.differences import differences
from bisector.session import Session
from bisector.source import worktree
from bisector.symptoms.registry import symptom_of

ExperimentType = type[Experiment[Any, Any, Any]]


def investigate(
    session: Session,
    invocation: Invocation,
    kind: type[Experiment[R, Any, A]],
    request: R,
    subject: Subject,
) -> A:
    """Store a new investigation, carry it out, and return the command's answer."""
    case, command = invocation.case, kind.answer_type.command
    require_usable_axes(case, command)
    if case.has_only_artifacts and (case.needs_source or not issubclass(kind, TakesArtifacts)):
        raise Mistake(
            f"{case.needs_source or command} changes the code, so it cannot use an artifact of "
            "--prebuilt. Give --build."
        )
    spec = new_spec(session, invocation, command, request, subject, kind.unused_keys)
    investigation = session.store.draft(spec)
    # Create the experiment before storing anything, so that an invalid request leaves no record.
    experiment = kind(request, _context(session, investigation, case))
    store = invocation.within.store if invocation.within else session.store.put
    store(investigation)
    with session.store.claim(investigation.id):
        return _carry_out(session, experiment, session.executor(case))


def continue_investigation(
    session: Session, kind: ExperimentType, stopped: AnyAnswer, case: Case
) -> AnyAnswer:
    """Continue a stopped investigation. `case` may have different limits from the stored case."""
    investigation, spec = stopped.investigation, stopped.spec
    for commit in spec.commits:
        session.repository(case).resolve(commit)
    executor = session.executor(case, [spec.repository])
    require_usable_axes(case, spec.kind)
    require_same_conditions(investigation, case, executor)
    context = _context(session, investigation, case)
    experiment: Experiment[Any, Any, AnyAnswer] = kind(stopped.request, context)
    return _carry_out(session, experiment, executor)


def _context(session: Session, investigation: Investigation, case: Case) -> Context:
    sources = Sources(investigation.spec, session.repository(case), session.store)
    return Context(investigation, sources, session.store, symptom_of(case))


def _carry_out(session: Session, experiment: Experiment[Any, Any, A], executor: Executor) -> A:
    investigation, case = experiment.context.investigation, experiment.context.symptom.case
    safeguards = Safeguards(experiment)
    for event in investigation.counted_events:
        safeguards.notice(event)
        safeguards.strategy.tell(event)
    recorder = Recorder(session, investigation, safeguards.notice)

    def conclude(conclusion: Conclusion, *, stopped: bool) -> A:
        findings = replace(
            experiment.findings(conclusion),
            stopped=stopped,
            controls=safeguards.controls,
            excerpts=recorder.excerpts.by_contrast(investigation.runs),
        )
        recorder.conclude(stored_form(findings, safeguards.repairs_made))
        return experiment.answer_type(investigation, experiment.request, findings)

    logs = session.store.logs(investigation.id)
    session.display.event(f"Investigation {investigation.id}; logs in {logs}")
    limits = Limits(case.max_runs, case.budget, stop_on_fault=investigation.spec.kind != "check")
    with closing(
        _workbench(session, experiment.context, executor, safeguards, recorder)
    ) as workbench:
        progress = Progress(session.display, recorder.keep_status, session.forecast)
        driver = Driver(
            safeguards.strategy, workbench, recorder.add, limits, progress, session.spending
        )
        try:
            conclusion = driver.drive()
            return conclude(conclusion, stopped=driver.stopped_early)
        except (KeyboardInterrupt, Mistake) as stop:
            why = "it stopped on an error" if isinstance(stop, Mistake) else "it was interrupted"
            with suppress(Exception):  # A second error must not hide the first.
                conclude(safeguards.strategy.give_up(why), stopped=True)
            is_about_the_code = type(stop) in (Mistake, UntestableEnd)
            if is_about_the_code and not case.build_error and safeguards.bad_end_does_not_build:
                hint = "If that error is itself the bug, add --build-error."
                raise Mistake(f"{stop}\n{hint}") from None
            raise
        finally:
            for sentence in differences(investigation.spec, investigation.commands, repr):
                session.display.notice(sentence)


def _workbench(
    session: Session,
    context: Context,
    executor: Executor,
    safeguards: Safeguards,
    recorder: Recorder,
) -> Workbench:
    investigation, case = context.investigation, context.symptom.case
    driver_version = executor.environment.get("Driver")
    tracked_files = partial(worktree.tracked, context.sources.repository)
    emptied = [file.path for file in investigation.spec.fixtures if file.is_emptied]
    return Workbench(
        case,
        executor,
        safeguards.breaker,
        session.store.logs(investigation.id),
        InstalledVersions(case, session.display, driver_version, investigation.builds),
        Observations(recorder.commands, case.commands, tracked_files, emptied),
        rebuild=investigation.spec.rebuild,
        owner=investigation.spec.follows,
        bad_end=safeguards.bad_end,
        good_end=safeguards.good_end,
        earlier=investigation.builds,
        delay_sampler=_delay_sampler(investigation),
        earlier_runs=investigation.runs,
    )


def _delay_sampler(investigation: Investigation) -> DelaySampler:
    sampler = DelaySampler(investigation.spec.seed, investigation.spec.case.shake_seed)
    for run in investigation.runs:
        if investigation.spec.case.shake or run.shaking:
            sampler.replay(run)
    return sampler
