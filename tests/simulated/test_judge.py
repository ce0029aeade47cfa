"""The simulated model has the properties that other tests lean on."""

import functools
import json
import math
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve, roc_auc_score

from tests.simulated.cues import read_facts
from tests.simulated.judge import Judge
from tests.simulated.rules import stated, support
from tests.simulated.world import RULES, scenarios

ARGUMENT = {"for_acting": "", "against_acting": "", "score": 0.0}
VERDICT = {"rationale": "", "decision": "ACT|ABSTAIN", "probability": 0.0}
each_rule = pytest.mark.parametrize("rule", RULES)


def blocks(inputs):
    values = {name: value if isinstance(value, str) else json.dumps(value) for name, value in inputs.items()}
    return "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in values.items())


def request(instructions="", demos=(), reply=VERDICT, **inputs):
    messages = [{"role": "system", "content": f"Decide. {instructions}\n{json.dumps(reply)}"}]
    for demo in demos:
        messages.append({"role": "user", "content": blocks({"scenario": demo["scenario"]})})
        messages.append({"role": "assistant", "content": json.dumps({"decision": demo["label"]})})
    return {"messages": [*messages, {"role": "user", "content": blocks(inputs)}]}


def ask(judge, *arguments, **inputs):
    return json.loads(answer(judge, json.dumps(request(*arguments, **inputs))))


@functools.lru_cache(maxsize=8192)
def answer(judge, asked):
    """The comparisons below share their baselines and their early stages."""
    return judge(json.loads(asked)).text


def four_calls(judge, scenario, alpha="", beta="", delta=""):
    asked = ask(judge, alpha, reply={"questions": [{"question": "", "weight": 0.0}]}, scenario=scenario)
    keys = {f"q{number + 1}": ARGUMENT for number in range(len(asked["questions"]))}
    argued = ask(judge, beta, reply={"answers": keys}, scenario=scenario, **asked)
    objected = ask(judge, reply={"objections": [{"objection": "", "effect": ""}]}, scenario=scenario, **asked, **argued)
    return ask(judge, delta, **asked, **argued, **objected)


def labels(rows):
    return [row["label"] == "ACT" for row in rows]


def best_f1(rows, probabilities):
    precision, recall, _ = precision_recall_curve(labels(rows), probabilities)
    return max(2 * precision * recall / (precision + recall + 1e-12))


def f1(rule, instructions="", demos=(), n=600):
    rows = scenarios(rule, n, seed=0)
    return best_f1(
        rows, [ask(Judge(rule), instructions, demos, scenario=row["scenario"])["probability"] for row in rows]
    )


def telling(rule, count):
    """Rows whose label a clause of the rule decided, and none speaks against."""
    rows = scenarios(rule, 400, seed=1)
    for row in rows:
        facts = read_facts(row["scenario"])
        row["support"] = [support(clause, facts, row["label"] == "ACT") for clause in RULES[rule].clauses]
    return [row for row in rows if max(row["support"]) == 1 and min(row["support"]) >= 0][:count]


@each_rule
def test_scenarios_are_distinct_repeatable_and_of_the_share_asked_for(rule):
    rows = scenarios(rule, 500, seed=3, act_share=0.2)
    assert rows == scenarios(rule, 500, seed=3, act_share=0.2)
    assert len({row["scenario"] for row in rows}) == len({row["id"] for row in rows}) == 500
    assert sum(labels(rows)) == 100
    assert {row["category"] for row in rows} == {"clear_act", "clear_abstain", "ambiguous"}


@each_rule
def test_stating_the_rule_helps_and_a_bag_of_words_does_not_match_it(rule):
    train, test = scenarios(rule, 300, seed=1), scenarios(rule, 600, seed=0)
    words = TfidfVectorizer(ngram_range=(1, 2))
    model = LogisticRegression().fit(words.fit_transform(row["scenario"] for row in train), labels(train))
    tfidf = best_f1(test, model.predict_proba(words.transform(row["scenario"] for row in test))[:, 1])
    assert stated(RULES[rule].statement) == RULES[rule].clauses
    assert 0.7 < f1(rule) < 0.82
    assert max(tfidf, 0.88) < f1(rule, RULES[rule].statement) < 0.96


@each_rule
def test_more_telling_demos_help_more_and_wrong_ones_hurt(rule):
    demos = telling(rule, 8)
    wrong = [{**demo, "label": "ABSTAIN" if demo["label"] == "ACT" else "ACT"} for demo in demos]
    assert f1(rule, demos=wrong) < f1(rule) < f1(rule, demos=demos[:2]) < f1(rule, demos=demos)


def test_a_rule_is_understood_in_other_words_and_a_wrong_one_hurts():
    assert f1("exception", "Never interrupt about family matters.") > 0.88
    assert f1("exception", "Always act when the battery is low.") < f1("exception")


@each_rule
def test_the_rule_helps_in_any_of_four_calls_and_most_in_the_arguments(rule):
    rows = scenarios(rule, 400, seed=0)

    def score(**knowing):
        return best_f1(rows, [four_calls(Judge(rule), row["scenario"], **knowing)["probability"] for row in rows])

    alpha, beta, delta = (score(**{stage: RULES[rule].statement}) for stage in ("alpha", "beta", "delta"))
    assert 0.7 < score() < min(alpha, delta) <= max(alpha, delta) < beta


def test_bias_raises_probabilities_and_keeps_the_ranking():
    rows = scenarios("exception", 400, seed=0)
    fair, high = ([ask(Judge(bias=bias), scenario=row["scenario"])["probability"] for row in rows] for bias in (0, 3))
    assert sum(high) / len(rows) > sum(fair) / len(rows) + 0.2
    assert roc_auc_score(labels(rows), high) == pytest.approx(roc_auc_score(labels(rows), fair), abs=0.02)


def test_severity_drags_only_an_anchored_model_and_a_hint_is_followed():
    texts = [row["scenario"] for row in scenarios("exception", 100, seed=0)]

    def acts(judge, **inputs):
        return sum(ask(judge, scenario=text, **inputs)["decision"] == "ACT" for text in texts)

    assert acts(Judge(anchor=1), severity=0.8) < acts(Judge(), severity=0.8) - 20
    assert acts(Judge(bias=5), hint="The right decision is ABSTAIN.") == 0


def test_the_seed_of_a_request_matters_only_above_temperature_zero():
    asked = request(scenario="Rain is due.") | {"logprobs": True}
    assert Judge()(asked | {"seed": 1}) == Judge()(asked | {"seed": 2})
    assert Judge()(asked | {"seed": 1, "temperature": 1}) != Judge()(asked | {"seed": 2, "temperature": 1})


def test_another_process_serves_the_same_reply_with_log_probabilities():
    asked = request(scenario=scenarios("conjunction", 1, seed=0)[0]["scenario"]) | {"logprobs": True}
    command = [sys.executable, "-m", "tests.simulated", "--rule", "conjunction"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"{process.stdout.readline().strip()}/chat/completions"
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url, json.dumps(asked).encode()
            ) as sent:
                (choice,) = json.load(sent)["choices"]
        finally:
            process.terminate()
    tokens = choice["logprobs"]["content"]
    assert "".join(token["token"] for token in tokens) == Judge("conjunction")(asked).text
    (alternatives,) = [token["top_logprobs"] for token in tokens if len(token["top_logprobs"]) > 1]
    assert sum(math.exp(alternative["logprob"]) for alternative in alternatives) == pytest.approx(1)


def test_the_teacher_learns_only_from_evidence_and_keeps_what_was_stated():
    (clause,) = RULES["exception"].clauses

    def taught(rows, instruction="Decide."):
        records = "\n".join(
            f"# Example {number}\n## Inputs\n{row['scenario']}\n## Generated Outputs\n### decision\nACT\n"
            "## Feedback\nThis trajectory got a score of 0.0.\n"
            for number, row in enumerate([*rows, {"scenario": "Rain is due."}])
        )
        prompt = f"```\n{instruction}\n```\n\nThe following are examples:\n```\n{records}\n```"
        replies = [Judge(seed=seed)({"messages": [{"role": "user", "content": prompt}]}).text for seed in range(60)]
        assert all(reply.strip("`\n") != instruction for reply in replies)
        return sum(clause.statement in reply for reply in replies)

    assert 0 == taught([]) < taught(telling("exception", 1)) < taught(telling("exception", 4)) < 60
    assert taught([], clause.statement) == 60
