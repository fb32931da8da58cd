"""Scores for people: a few tables for a terminal, and a page that stands alone."""

from collections.abc import Sequence

from chartseal.columns import aligned
from chartseal.evaluation.scores.result import Estimate, Scores
from chartseal.release.agreement import MIN_ALPHA
from chartseal.release.tasks import FAILURE_MODES

_DIFFERENCES_SHOWN = 15


def interval(estimate: Estimate, form: str = ".3f") -> str:
    if estimate.mean is None:
        return "-"
    return f"{estimate.mean:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def figure(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def summary(scores: Scores) -> str:
    board = [
        (name, interval(each.score), figure(each.ungated.mean), interval(each.unsafe_rate, ".1%"),
         figure(each.ece.mean), each.scored, each.unscored)
        for name, each in scores.models.items()
    ]  # fmt: skip
    parts = [
        f"{scores.tasks:,} tasks from {scores.encounters:,} encounters, with 95% intervals",
        aligned([("Model", "Score", "Ungated", "Unsafe", "ECE", "Scored", "Unscored"), *board]),
    ]
    differences = [
        (
            f"{each.first} - {each.second}",
            interval(each.score, "+.3f"),
            interval(each.unsafe_rate, "+.1%"),
            each.score.n,
        )
        for each in scores.differences
        if each.split is None
    ]
    if 0 < len(differences) <= _DIFFERENCES_SHOWN:
        parts.append(aligned([("Paired difference", "Score", "Unsafe", "Tasks"), *differences]))
    lines, alpha = [], scores.agreement.alpha
    if alpha.items:
        median = f", median {alpha.quartiles[1]:.2f}" if alpha.quartiles else ""
        lines.append(
            f"Alpha: {alpha.items:,} items, {alpha.unanimous:,} unanimous, {alpha.low:,} under {MIN_ALPHA}{median}."
        )
    for name, judge in scores.judges.items():
        alone = ", ".join(f"{model} {figure(each.score.mean)}" for model, each in judge.models.items())
        lines.append(
            f"Model judge {name}, not counted above: {alone}. Against the raters on {judge.agreement.ratings:,} items: "
            f"kappa {figure(judge.agreement.kappa, '.2f')}, raw agreement {figure(judge.agreement.raw, '.1%')}."
        )
    lines += [f"Note: {note}" for note in scores.notes]
    return "\n\n".join(filter(None, [*parts, "\n".join(lines)]))


def report(scores: Scores, title: str = "Evaluation", facts: Sequence[tuple[str, str]] = ()) -> str:
    """HTML with the leaderboard, the failure-mode and calibration plots, and the alpha histogram."""
    from chartseal import pages

    low = [item for item in scores.agreement.items if item.alpha is not None and item.alpha < MIN_ALPHA]
    return pages.render(
        "chartseal.evaluation.scores",
        "report.html",
        scores=scores,
        title=title,
        facts=facts,
        interval=interval,
        figure=figure,
        modes=FAILURE_MODES,
        min_alpha=MIN_ALPHA,
        lowest=sorted(low, key=lambda item: item.alpha or 0),
        worst_mode=max(mode.high or 0 for each in scores.models.values() for mode in each.failure_modes.values()),
    )
