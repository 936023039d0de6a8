"""Prometheus metrics. Every label comes from a bounded set, never from what a client sent."""

import os
import threading
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate, repeat

from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from wxb.answers import Answers
from wxb.model import Model
from wxb.verdicts import VERDICTS
from wxb_service.store import ModelStore

_BUCKETS = 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
_DURATIONS, _SECONDS = "wxb_durations", "wxb_seconds"
MAX_CLASS_SERIES = 10_000


class Metrics(Collector):
    """With PROMETHEUS_MULTIPROC_DIR set, as `wxb serve` sets it, counts add up over all workers."""

    def __init__(self, store: ModelStore) -> None:
        self._store = store
        self._counts = registry = CollectorRegistry()
        requests = Counter("wxb_requests", "Requests.", ["route", "status"], registry=registry)
        # A Histogram takes one value at a time. These take many, and are joined into one on export.
        durations = Counter(_DURATIONS, "", ["route", "bucket"], registry=registry)
        seconds = Counter(_SECONDS, "", ["route"], registry=registry)
        # labels() costs more than the increment, so each series is looked up once.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._durations = cache(durations.labels)
        self._class_series: dict[tuple[str, str], Counter] = {}
        self._new_requests: deque[tuple[str, int, float]] = deque()
        self._new_predictions: deque[tuple[str, str, str | None]] = deque()
        self._new_errors: deque[str] = deque()
        self._predictions = Counter(
            "wxb_predictions", "Images, by winning class.", ["model", "label"], registry=registry
        )
        verdicts = Counter(
            "wxb_verdicts", "Images, by verdict.", ["model", "verdict"], registry=registry
        )
        self._verdicts = cache(verdicts.labels)
        errors = Counter(
            "wxb_errors",
            "Errors, of requests or of images in a batch.",
            ["code"],
            registry=registry,
        )
        self._errors = cache(errors.labels)
        self._flushing = threading.Lock()
        self.load_failures = Counter(
            "wxb_model_load_failures", "Model files refused.", registry=registry
        )

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._new_requests.append((route, status, seconds))

    def count_prediction(self, model: str, label: str, verdict: str | None) -> None:
        self._new_predictions.append((model, label, verdict))

    def count_answers(self, model: Model, answers: Answers) -> None:
        labels = map(model.labels.__getitem__, answers.winners.tolist())
        places = answers.verdicts
        verdicts = repeat(None) if places is None else map(VERDICTS.__getitem__, places.tolist())
        self._new_predictions.extend(zip(repeat(model.name), labels, verdicts))

    def count_errors(self, codes: Iterable[str]) -> None:
        self._new_errors.extend(codes)

    def flush(self) -> None:
        """Publish what was counted. Each increment takes a lock and a write to shared memory."""
        amounts: defaultdict[Counter, float] = defaultdict(int)
        # These errors come in the moment after the scratch folder is removed, with its counts.
        with self._flushing, suppress(OSError, TypeError):
            while self._new_errors:
                amounts[self._errors(self._new_errors.popleft())] += 1
            while self._new_requests:
                route, status, seconds = self._new_requests.popleft()
                amounts[self._requests(route, status)] += 1
                amounts[self._durations(route, bisect_left(_BUCKETS, seconds))] += 1
                amounts[self._seconds(route)] += seconds
            while self._new_predictions:
                model, label, verdict = self._new_predictions.popleft()
                series = self._class_series.get((model, label)) or self._new_series(model, label)
                amounts[series] += 1
                if verdict:
                    amounts[self._verdicts(model, verdict)] += 1
            for series, amount in amounts.items():
                series.inc(amount)

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals = {family.name: family for family in self._totals()}
        yield _histogram(*(_values(totals.pop(name, None)) for name in (_DURATIONS, _SECONDS)))
        yield from totals.values()
        loaded = GaugeMetricFamily("wxb_model_info", "Loaded models.", labels=["model", "version"])
        for model in self._store.models.values():
            loaded.add_metric([model.name, model.version], 1)
        yield loaded
        bad = GaugeMetricFamily("wxb_model_file_bad", "Files that cannot load.", labels=["model"])
        for name in self._store.bad:
            bad.add_metric([name], 1)
        yield bad

    def _totals(self) -> Iterable[Metric]:
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            with suppress(ValueError, FileNotFoundError):  # The folder has just been removed.
                shared: Collector = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
                return shared.collect()
            return []
        return self._counts.collect()

    def _new_series(self, model: str, label: str) -> Counter:
        if len(self._class_series) >= MAX_CLASS_SERIES:  # Years of swaps must not grow it for ever.
            return self._predictions.labels("(other)", "(other)")
        series = self._class_series[model, label] = self._predictions.labels(model, label)
        return series


def _values(family: Metric | None) -> dict[tuple[str, str | None], float]:
    samples = (each for each in (family.samples if family else []) if each.name.endswith("_total"))
    return {(each.labels["route"], each.labels.get("bucket")): each.value for each in samples}


def _histogram(
    counts: dict[tuple[str, str | None], float], sums: dict[tuple[str, str | None], float]
) -> Metric:
    text = "From a request's last byte to its answer."
    histogram = HistogramMetricFamily("wxb_request_duration_seconds", text, labels=["route"])
    bounds = [*(str(float(bound)) for bound in _BUCKETS), "+Inf"]
    for (route, _), seconds in sums.items():
        totals = accumulate(counts.get((route, str(place)), 0) for place in range(len(bounds)))
        histogram.add_metric([route], list(zip(bounds, totals, strict=True)), seconds)
    return histogram
