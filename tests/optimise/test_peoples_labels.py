"""Where a model labelled most rows, people's random sample sets the threshold and backs the caps."""

import json
import re

import numpy as np
import pytest
from scipy.special import expit

import ise_dspy as ise
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels, Method, Scores, Table
from ise_dspy.fitting.thresholds import point_at
from tests.simulated import team
from tests.simulated.engine import in_process

ROWS = team.events(1100, seed=0)


@pytest.fixture(scope="module")
def model():
    return in_process(team.eager_model(0)) | {"cache": False}


@pytest.fixture(scope="module")
def labels(tmp_path_factory, model):
    return team.labelled(ROWS[:500], 200, tmp_path_factory.mktemp("team"), 0, **model)


def test_a_cap_holds_against_people_though_the_labelling_model_is_eager(labels, model, tmp_path):
    program = ise.compile("direct", labels, optimiser="none", max_fpr=0.1, **model)
    assert program.results["test"]["untuned"]["fpr"] > 0.2
    assert ise.evaluate(program, ROWS[500:]).fpr <= 0.1
    assert "answers set the threshold" in str(program.results["notices"])
    again = ise.compile(program, labels, optimiser="none").results
    assert again["recompile"]["kept"] and again["test"]["compiled"] == program.results["test"]["compiled"]
    assert "threshold was set on" in str(ise.evaluate(program, labels).warnings)
    program.save(tmp_path / "p.json")
    assert ise.load(tmp_path / "p.json").at(max_fpr=0.1).results["test"] == program.results["test"]


def test_too_few_answers_are_refused_before_any_call_with_how_many_more_to_ask(labels, serve):
    server, rows = serve(), [json.loads(line) for line in labels.read_text().splitlines()]
    with pytest.raises(ise.InputError, match=r"too few answers.*--ask \d+.*--max-fpr 0\.0\d, which these can back"):
        ise.compile("direct", labels, max_fpr=0.01, **server.options)
    unanswered = [row for row in rows if row["label_source"] == "model"]
    with pytest.raises(ise.InputError, match="too few answers") as refusal:
        ise.compile("direct", unanswered, max_fpr=0.1, **server.options)
    assert 100 <= int(re.search(r"--ask (\d+)", str(refusal.value))[1]) <= 300
    assert server.count == 0


def table(rng, count, agreement, *, by_people):
    logit = rng.normal(-0.5, 2, count)
    act = rng.random(count) < expit(logit)
    predicted = np.where(rng.random(count) < agreement, act, logit > -2)
    labels = Labels(
        act=act if by_people else predicted,
        weight=np.ones(count),
        group=np.arange(count),
        source=["person" if by_people else "model"] * count,
        model_act=predicted,
    )
    method = Method(tiers={"final": Scores(out_of_fold=expit(logit + 1))})
    return Table(labels=labels, methods={"tfidf": method, "calibrated": method})


def test_a_good_models_labels_steady_the_threshold_and_the_figures_are_not_flattered():
    rng, goal, lost, flattery = np.random.default_rng(0), Goal(), {True: [], False: []}, []
    fresh = table(rng, 20_000, 1, by_people=True)

    def true_f1(point):
        return point_at(fresh.labels, fresh.methods["calibrated"], {}, point.threshold, goal).merit

    for _ in range(40):
        development, sample = table(rng, 1500, 0.9, by_people=False), table(rng, 50, 0.9, by_people=True)
        for helped in (True, False):
            test = sample if helped else sample.but(labels=sample.labels.but(model_act=None))
            book = Scorebook(development=development, test=test, sample=["a"] * 50)
            point = book.point("compiled", goal)
            lost[helped].append(-true_f1(point))
        flattery.append((goal.merit(book.tally("compiled", point).by_group.sum(axis=0)), point.merit, true_f1(point)))
    assert np.mean(lost[True]) < np.mean(lost[False]) - 0.003
    reported, in_sample, truth = np.mean(flattery, axis=0)
    assert abs(reported - truth) < 0.025 < in_sample - truth
