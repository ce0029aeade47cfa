"""Prometheus's view of a service. Workers count in shared memory, so whichever is scraped answers for them all."""

import mmap
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any, get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ise_dspy.data.log_tables import Hold
from ise_dspy.errors import IseError
from ise_dspy.programs.verdict import Decider
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.judge import fault_of
from ise_dspy.serving.messages import Fault, Feedback, ServedVerdict

LABELS = ("ACT", "ABSTAIN")
STATUSES = ("401", "403", "404", "413", "415", "422", "429", "502", "503", "504")
COUNTERS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "decisions": ("Verdicts given.", {"decision": LABELS, "decided_by": get_args(Decider)}),
    "held": ("ACTs that a hold stopped.", {"hold": get_args(Hold)}),
    "urgency": ("ACTs whose urgency was stated or asked for.", {"urgent": ("true", "false")}),
    "faults": ("Decisions that the model did not answer, with a fallback or without.", {"fault": get_args(Fault)}),
    "model_calls": ("Model calls behind the verdicts, cached ones included.", {}),
    "errors": ("Requests that were refused.", {"status": STATUSES}),
    "feedback": ("Feedback taken.", {"label": LABELS}),
}
GAUGES = {"breaker_open": "1 while the model is taken to be down.", "log_failing": "1 while the log cannot be written."}
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)


class Metrics(Collector):
    """Made before the workers fork. Each then sets `worker`, and writes to that row alone."""

    def __init__(self, timeout: float, workers: int = 1) -> None:
        self.worker = 0
        self._bounds = sorted({*BUCKETS, timeout, np.inf})
        series = [(name, *values) for name, (_, labels) in COUNTERS.items() for values in product(*labels.values())]
        others = [*GAUGES, "seconds", *self._bounds]
        self._columns: dict[Any, int] = {key: column for column, key in enumerate([*series, *others])}
        self._values = np.frombuffer(mmap.mmap(-1, 8 * workers * len(self._columns))).reshape(workers, -1)

    def count(self, result: object, seconds: float) -> None:
        if isinstance(result, Feedback):
            self._add(("feedback", result.label))
        if not isinstance(result, ServedVerdict):
            return
        self._add(("decisions", result.decision, result.decided_by))
        self._add(("model_calls",), result.calls)
        self._add(self._bounds[bisect_left(self._bounds, seconds)])
        self._add("seconds", seconds)
        if result.held:
            self._add(("held", result.held))
        if result.urgent is not None:
            self._add(("urgency", str(result.urgent).lower()))
        if result.fault:
            self._add(("faults", result.fault))

    def count_error(self, error: IseError, status: int) -> None:
        self.count_status(status)
        if fault := fault_of(error):
            self._add(("faults", fault))

    def count_status(self, status: int) -> None:
        self._add(("errors", str(status)))

    def note_state(self, service: AsyncService) -> None:
        self._values[self.worker, self._columns["breaker_open"]] = service.judge.breaker.open
        self._values[self.worker, self._columns["log_failing"]] = service.log.failure is not None

    def collect(self) -> Iterator[Metric]:
        totals = dict(zip(self._columns, self._values.sum(axis=0).tolist(), strict=True))
        for name, (description, labels) in COUNTERS.items():
            counter = CounterMetricFamily(f"ise_{name}", description, labels=list(labels))
            for values in product(*labels.values()):
                counter.add_metric(values, totals[(name, *values)])
            yield counter
        for name, description in GAUGES.items():
            yield GaugeMetricFamily(f"ise_{name}", description, min(totals[name], 1))
        bounds = [str(float(bound)).replace("inf", "+Inf") for bound in self._bounds]
        buckets = list(zip(bounds, accumulate(totals[bound] for bound in self._bounds), strict=True))
        yield HistogramMetricFamily("ise_decision_seconds", "Time to a logged verdict.", buckets, totals["seconds"])

    def _add(self, key: Any, amount: float = 1) -> None:
        self._values[self.worker, self._columns[key]] += amount
