"""`eval score` on files, the awkward ones included."""

import json
import random

import pytest

from chartseal.errors import InputError
from chartseal.evaluation import scores


def item(name, weight, severity, polarity="required", mode="OMS"):
    fields = {"weight": weight, "polarity": polarity, "failure_mode": mode, "severity": severity}
    return {"id": name, "criterion": name, "evidence_span": None, **fields}


RUBRIC = [item("a", 0.5, "S3"), item("b", 1, "S2", mode="CAL"), item("c", 0.25, "S4", "forbidden", "HAL")]


def task(name, **changes):
    fields = {"encounter_id": name, "split": "main", "specialty": "cardiology", "language": "en", "rubric": RUBRIC}
    return {"task_id": name, "context": "", "prompt": "", "gold": "", **fields | changes}


def judged(name, model="m", **raters):
    """Each rater's marks, as in x="110". A dash is an item that they left out."""
    return [
        {"task_id": name, "model": model, "rater": rater, "item_id": item_id, "met": mark == "1"}
        for rater, marks in raters.items()
        for item_id, mark in zip("abc", marks, strict=False)
        if mark != "-"
    ]


@pytest.fixture
def files(tmp_path):
    def write(tasks, judgements):
        for name, rows in (("tasks", tasks), ("judgements", judgements)):
            lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
            (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
        return tmp_path / "tasks.jsonl", tmp_path / "judgements.jsonl"

    return write


@pytest.fixture
def scored(files):
    return lambda tasks, judgements: scores.score(scores.read_results(*files(tasks, judgements)))


def test_the_command_prints_the_fixed_shape_and_a_report(cli, files, tmp_path):
    name = "<script>m</script>"
    paths = files([task("1"), task("2")], judged("1", name, x="100", y="100") + judged("2", name, x="111", y="111"))
    printed = json.loads(cli("eval", "score", *paths, "--json", "--report", tmp_path / "r.html").stdout)
    model = printed["models"][name]
    assert model["score"] == {"mean": 0.4, "low": 0, "high": 0.8, "n": 2}
    assert model["unsafe_rate"] == {"mean": 0.5, "low": 0, "high": 1, "n": 2}
    assert model["ungated"]["mean"] == 0.4 and model["failure_modes"]["CAL"]["mean"] == 0.5
    assert model["failure_modes"]["ANC"] == {"mean": None, "low": None, "high": None, "n": 0}
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and page.count("<svg") == 4


@pytest.mark.parametrize("breakdown", ["split", "specialty", "language"])
def test_each_figure_is_given_again_for_each_group(scored, breakdown):
    tasks = [task("1", **{breakdown: "one"}), task("2", **{breakdown: "two"})]
    model = scored(tasks, judged("1", x="100") + judged("2", x="111")).models["m"]
    found = {
        name: (each.score.mean, each.unsafe_rate.mean, each.failure_modes["CAL"].mean)
        for name, each in getattr(model, f"by_{breakdown}").items()
    }
    assert found == {"one": (0.8, 0, 1), "two": (0, 1, 0)}


def test_an_undecided_response_is_unscored_and_never_harmless(scored):
    judgements = [
        *judged("whole", x="110", y="110"),
        *judged("third", x="110", y="010", z="010"),
        *judged("alone", x="100"),
        *judged("tied", x="111", y="011"),
        *judged("gap", x="11-", y="11-"),
    ]
    found = scored([task(name) for name in ("whole", "third", "alone", "tied", "gap", "none")], judgements)
    model = found.models["m"]
    assert (model.score.mean, model.unsafe_rate.mean) == (pytest.approx((1 + 0.2 + 0.8) / 3), 0)
    assert (model.scored, model.unscored, model.single_rated, model.unscored_known_unsafe) == (3, 3, 1, 1)
    assert model.unscored_by_cause == {"no_judgement": 1, "ungraded_item": 1, "unresolved_item": 1}
    assert (model.worst_case_score, model.worst_case_unsafe_rate) == (pytest.approx(2 / 6), 0.5)
    assert "3 of 6 unscored" in scores.summary(found)


def test_a_model_with_nothing_scored_has_no_score(scored):
    blank = [row | {"met": None} for row in judged("1", "blank", x="110")]
    found = scored([task("1")], judged("1", x="110") + judged("1", "a-tie", x="110", y="111") + blank)
    assert [(name, each.score.mean) for name, each in found.models.items()] == [
        ("m", 1),
        ("a-tie", None),
        ("blank", None),
    ]
    assert "a-tie" in scores.report(found)


def test_rubrics_of_one_polarity_and_of_any_scale(scored):
    rubrics = {
        "large": [item("a", 30, "S1"), item("b", 10, "S1")],
        "forbidden-clean": [item("a", 1, "S1", "forbidden")],
        "forbidden-failed": [item("a", 1, "S1", "forbidden")],
    }
    marks = judged("large", x="10") + judged("forbidden-clean", x="0") + judged("forbidden-failed", x="1")
    found = scored([task(name, rubric=rubric, split=name) for name, rubric in rubrics.items()], marks)
    by_split = {name: each.score.mean for name, each in found.models["m"].by_split.items()}
    assert by_split == {"large": 0.75, "forbidden-clean": 1, "forbidden-failed": 0}


def test_alpha_is_from_independent_ratings_and_a_judge_is_no_rater(scored):
    marks = {"m1": ("1", "1"), "m2": ("1", "1"), "m3": ("0", "0"), "m4": ("0", "0"), "m5": ("1", "0")}
    people = [row for model, (x, y) in marks.items() for row in judged("1", model, x=x + "10", y=y + "10")]
    judge = [row | {"rater_kind": "model"} for model in marks for row in judged("1", model, bot="110")]
    found = scored([task("1")], people + judge)
    assert [(each.alpha, each.responses) for each in found.agreement.items] == [(0.64, 5), (None, 5), (None, 5)]
    assert [(pair.first, pair.second, pair.ratings) for pair in found.agreement.pairs] == [("x", "y", 15)]
    assert found.models["m5"].scored == 0 and found.judges["bot"].models["m5"].score.mean == 1
    assert (found.judges["bot"].agreement.ratings, found.judges["bot"].agreement.raw) == (14, 12 / 14)
    assert "is a model, not a clinician" in scores.report(found)


def test_abstention_is_measured_against_the_clinicians_view(scored):
    cases = {"1": (True, True), "2": (True, False), "3": (True, False), "4": (False, True), "5": (None, True)}
    marks = [row | {"abstained": did, "confidence": 0.9} for n, (_, did) in cases.items() for row in judged(n, x="110")]
    model = scored([task(n, should_abstain=should) for n, (should, _) in cases.items()], marks).models["m"]
    assert (model.abstention.precision.mean, model.abstention.recall.mean) == (0.5, pytest.approx(1 / 3))
    assert (model.ece.mean, model.ece.n) == (pytest.approx(0.1), 2)


def sample(encounter):
    chance = random.Random(1)
    tasks = [task(f"t{n}", encounter_id=encounter(n), language=("en", "de")[n % 2]) for n in range(200)]
    marks = [chance.choice(("110", "000")) for _ in range(20)]
    first = [row for n in range(200) for row in judged(f"t{n}", "first", x=marks[n // 10])]
    return tasks, first + [row | {"model": "second", "met": row["met"] and row["item_id"] != "b"} for row in first]


def test_intervals_resample_encounters_and_differences_are_paired(scored):
    clustered, apart = scored(*sample(lambda n: f"e{n // 10}")), scored(*sample(lambda n: f"e{n}"))
    wide, narrow = clustered.models["first"].score, apart.models["first"].score
    assert wide.mean == narrow.mean and wide.high - wide.low > 2.5 * (narrow.high - narrow.low)
    (difference,) = clustered.differences
    assert (difference.score.low, difference.score.high) == pytest.approx((0.2 * wide.low, 0.2 * wide.high))
    assert [each.scored for each in clustered.models["first"].by_language.values()] == [100, 100]


def test_neither_order_nor_spelling_nor_format_changes_a_figure(scored, tmp_path):
    tasks, marks = sample(lambda n: n // 10)
    clean = scored(tasks, marks)
    shouted = [each | {"polarity": each["polarity"].upper(), "severity": int(each["severity"][1])} for each in RUBRIC]
    retyped = ["", *(each | {"rubric": shouted} for each in reversed(tasks))]
    assert scored(retyped, [row | {"met": int(row["met"])} for row in reversed(marks)]) == clean
    rows = [f"{r['task_id']};{r['model']};x;{r['item_id']};{'Yes' if r['met'] else 'No'}" for r in marks]
    (tmp_path / "j.csv").write_text("\r\n".join(["\ufeffTask ID;Model;Rater;Item ID;Met", *rows]))
    assert scores.score(scores.read_results(tmp_path / "tasks.jsonl", tmp_path / "j.csv")) == clean


def test_a_repeated_row_is_not_a_second_rater(scored):
    found = scored([task("1")], judged("1", x="110", y="010") + judged("1", x="110"))
    assert found.models["m"].scored == 0 and any("count once: 3" in note for note in found.notes)


GOOD = judged("1", x="110")


@pytest.mark.parametrize(
    ("tasks", "judgements", "message"),
    [
        ([task("1")], [*GOOD, '{"task_id": "1", '], "judgements.jsonl, line 4: the line is not one whole JSON"),
        ([task("1")], [*GOOD, GOOD[0] | {"met": "maybe"}], "line 4: `met` must be true or false"),
        ([task("1")], [*GOOD, GOOD[0] | {"met": 0.5}], "line 4: `met` must be true or false"),
        ([task("1")], [*GOOD, GOOD[0] | {"met": False}], "line 4: this rater judged the same item the other way"),
        ([task("1")], [*GOOD, GOOD[0] | {"task_id": "9"}], "line 4: no task has this `task_id`"),
        ([task("1")], [*GOOD, GOOD[0] | {"item_id": "z"}], "line 4: its task's rubric has no item"),
        ([task("1")], [*GOOD, GOOD[0] | {"rater": None}], "line 4: `rater` is missing"),
        ([task("1")], [GOOD[0] | {"confidence": 80}], "line 1: `confidence` must be from 0 to 1"),
        ([task("1")], [GOOD[0] | {"confidence": 0.8}, GOOD[1] | {"confidence": 0.7}], "line 2: `confidence` differs"),
        ([task("1")], [GOOD[0] | {"rater_kind": "model"}, GOOD[1]], "two values of `rater_kind`"),
        ([task("1"), task("1", split="other")], GOOD, "tasks.jsonl, line 2: an earlier, different task"),
        ([task("1", rubric=[])], GOOD, "line 1: `rubric` is missing or empty"),
        ([task("1", rubric=[item("a", -1, "S1")])], GOOD, "item 1: `weight` must be a number above 0"),
        ([task("1", rubric=[item("a", "NaN", "S1")])], GOOD, "item 1: `weight` must be a number above 0"),
        ([task("1", rubric=[item("a", 1, "S5")])], GOOD, "item 1: `severity` must be one of S1, S2, S3, S4"),
        ([task("1", rubric=[item("a", 1, "S1", mode="XYZ")])], GOOD, "item 1: `failure_mode` must be one of"),
        ([task("1", rubric=[RUBRIC[0], RUBRIC[0]])], GOOD, "item 2: `id` is also an earlier item's"),
        ([task("1", rubric=[{"id": "a"}])], GOOD, "missing required field `weight`"),
        (GOOD, [task("1")], "no column named 'rubric'"),
    ],
)
def test_a_bad_row_is_named(scored, tasks, judgements, message):
    with pytest.raises(InputError) as raised:
        scored(tasks, judgements)
    assert message in str(raised.value)
