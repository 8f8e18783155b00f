"""A fit's report: the first screen, the results, and a reviewer's detail folded below."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.reporting import answers, aside, checks, findings, method
from bayes_maxent.reporting.blocks import Block, Section
from bayes_maxent.reporting.wording import Words
from bayes_maxent.results.fit import Fit

type Builder = Callable[[], list[Block]]
_FIRST_LINES = 8
_NEED_ARVIZ = (
    "sampling",
    "cross_validation",
    "sensitivity",
    "calibration",
)  # or SciPy's statistics
_GENERAL_CHECKS = (checks.posterior_predictive, checks.prior_predictive, checks.cross_validation)


def builders(fit: Fit, prob: float) -> dict[str, Builder]:
    """For each part of the report, by name."""
    presenters, words = findings.PRESENTERS | checks.PRESENTERS, Words(fit.family)
    if unshown := set(fit.quantities) - set(presenters):
        raise NotImplementedError(f"No presenter shows {listing(unshown)}.")

    def present(name: str) -> Block | None:
        table = words.table((fit if name == "answers" else fit.robust).quantity(name, prob))
        return presenters[name](table, prob) if len(table) else None

    parts: dict[str, Callable[[], Block | None]] = {n: partial(present, n) for n in fit.quantities}
    parts["parameters"] = partial(method.parameters, fit, prob)
    if fit.diagnostics:
        general = _GENERAL_CHECKS * fit.family.has_observations
        for check in (*general, *[checks.sensitivity] * bool(fit.record.prior)):
            # The default prior is meant to allow anything, so its own data would tell nothing.
            if check is not checks.prior_predictive or fit.has_stated_prior:
                parts[check.__name__] = partial(check, fit, prob)
    found: dict[str, Builder] = {name: partial(attempt, name, own) for name, own in parts.items()}
    return found | ({"sampling": partial(_sampling, fit)} if fit.diagnostics else {})


def _sampling(fit: Fit) -> list[Block]:
    from bayes_maxent.reporting.sampling import sampling_blocks

    return sampling_blocks(fit)


def fit_page(fit: Fit, prob: float, may_fork: bool) -> dict[str, Any]:
    every = builders(fit, prob)
    wait = aside.begin({name: every[name] for name in _NEED_ARVIZ if name in every}, may_fork)
    done = (
        aside.built({name: own for name, own in every.items() if name not in _NEED_ARVIZ}) | wait()
    )
    parts = {name: done[name] for name in every}
    estimates, sampling = parts.pop("parameters"), parts.pop("sampling", [])
    in_full = parts.pop("answers", [])
    results = [block for name in parts if name in findings.PRESENTERS for block in parts[name]]
    tests = [block for name in parts if name not in findings.PRESENTERS for block in parts[name]]
    cautions = [block for block in tests if block.is_problem]
    cards = []
    if in_full and in_full[0].table is not None:
        cards = answers.cards(Words(fit.family).table(fit.quantity("answers", prob)), prob)

    # What stands on the first screen is not said again below.
    picture = next((block for block in results + estimates if block.images), None)
    room = _FIRST_LINES - sum(1 + len(card.rows) for card in cards)
    leading = [block for block in results if block.finding][:2]
    lengths = accumulate(2 * len(block.sentences) for block in leading)
    leading = [block for block, length in zip(leading, lengths, strict=True) if length <= room]

    def rest(block: Block) -> Block:
        is_said = any(block is own for own in leading + cautions)
        shown = replace(block, images=block.images[1:], reading="")
        return replace(shown if block is picture else block, finding=block.finding * (not is_said))

    results, estimates, tests = (list(map(rest, own)) for own in (results, estimates, tests))
    main = [block for block in results + in_full if block.finding or block.images]
    tables = [
        block for block in in_full + results if not (block.finding or block.images)
    ] + estimates
    tables = [block for block in tables if block.table is not None or block.reading]
    sections = [
        Section("Results", main, folds_tables=True),
        Section("Tables", tables, "The parameters, with ML and the MAP beside the posterior"),
        Section("Checks", tests, _of_checks(tests)),
        Section("Sampling", sampling, "Whether the draws can be relied on" * fit.ok),
        Section("Method", method.method(fit), "The model, its prior, the data and the versions"),
    ]
    sentences = [own for block in leading for own in block.sentences]
    return {
        "title": fit.spec.title or f"A {fit.spec.model} model",
        "lead": " ".join(
            filter(None, [fit.description(), fit.spec.credit and f"Data: {fit.spec.credit}"])
        ),
        **_verdict(fit),
        "answers": cards,
        "interval": f"{prob:.0%}" * bool(fit.diagnostics),
        "findings": sentences,
        "headline": answers.headline(cards[0]) if cards else " ".join(sentences[:1]),
        "picture": picture,
        "cautions": cautions,
        "remarks": method.cautions(fit),
        "sections": [section for section in sections if section.blocks],
    }


def _of_checks(tests: list[Block]) -> str:
    flagged = sum(block.is_problem for block in tests)
    return (
        f"Does the model suit the data? {counted(len(tests), 'check')}, {flagged or 'none'} flagged"
    )


def attempt(name: str, build: Callable[[], Block | None]) -> list[Block]:
    """A part that cannot be computed says why, and the rest of the report stands."""
    try:
        return [block] if (block := build()) else []
    except InputError as error:
        return [Block(name.replace("_", " ").capitalize(), reading=f"Not available. {error}")]


def verdict_of(diagnostics: Diagnostics | None, otherwise: str) -> dict[str, Any]:
    """For the box at the top of a page."""
    if diagnostics is None:
        return {"status": "neutral", "verdict": otherwise}
    if diagnostics.ok and diagnostics.method == "bootstrap":
        return {"status": "passed", "verdict": "The weights meet every target."}
    if diagnostics.ok:
        verdict = "The computation can be trusted: sampling passed every check."
        return {"status": "passed", "verdict": verdict}
    verdict = "Do not trust the posterior: sampling failed its checks."
    return {"status": "failed", "verdict": verdict, "problems": diagnostics.problems()}


def _verdict(fit: Fit) -> dict[str, Any]:
    otherwise = "Point estimates only: this fit has no posterior, and so no intervals."
    box = verdict_of(fit.diagnostics, otherwise)
    box["verdict"] += fit.caveat
    box["verdict"] += " The findings and results below have robust intervals." * (
        fit.robust is not fit
    )
    if fit.caveat:
        box["status"] = "neutral" if fit.ok else "failed"
    return box
