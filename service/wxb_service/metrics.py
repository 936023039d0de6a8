"""Prometheus metrics. Every label comes from a bounded set, never from what a client sent.

Each increment of a counter takes a lock and a write to shared memory, while an answer waits. So
there is one tally for requests and one for images, each with all its labels, and a worker adds to
them once for a whole batch. The metrics that users see are added up from these on export.
"""

import os
import threading
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, repeat

from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from wxb.answers import Answers
from wxb.model import Model
from wxb.verdicts import VERDICTS
from wxb_service.store import ModelStore

_BUCKETS = 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
_REQUESTS, _SECONDS, _IMAGES = "wxb_request_tally", "wxb_seconds", "wxb_image_tally"
_NAMELESS = "\0"  # No class is called that: numpy's strings cannot end with it.
_OTHER = {"model": "(other)", "label": "(other)"}
MAX_CLASS_SERIES = 10_000

_Labels = tuple[object, ...]
_Counts = list[tuple[dict[str, str], float]]


class _Tally:
    """Amounts that wait to be added to the series of one counter."""

    def __init__(self, series: Callable[..., Counter]) -> None:
        self.new: deque[tuple[_Labels, float]] = deque()
        self._series, self._lock = series, threading.Lock()

    def publish(self) -> None:
        amounts: dict[_Labels, float] = {}
        with self._lock:
            while self.new:
                labels, amount = self.new.popleft()
                amounts[labels] = amounts.get(labels, 0) + amount
        try:
            for labels, amount in amounts.items():
                self._series(*labels).inc(amount)
        except (OSError, TypeError):  # The scratch folder has just been removed, with its counts.
            return


class Metrics(Collector):
    """With PROMETHEUS_MULTIPROC_DIR set, as `wxb serve` sets it, counts add up over all workers."""

    def __init__(self, store: ModelStore) -> None:
        self._store = store
        self._counts = CollectorRegistry()
        counter = partial(Counter, registry=self._counts)
        errors = counter("wxb_errors", "Errors, of requests or of images in a batch.", ["code"])
        self.load_failures = counter("wxb_model_load_failures", "Model files refused.")
        # labels() costs more than the increment, so each series is looked up once.
        self._errors = _Tally(cache(errors.labels))
        self._requests = _Tally(cache(counter(_REQUESTS, "", ["route", "status", "bucket"]).labels))
        self._seconds = _Tally(cache(counter(_SECONDS, "", ["route"]).labels))
        self._images = _Tally(self._image_series)
        self._by_class = cache(counter(_IMAGES, "", ["model", "label", "verdict"]).labels)
        self._classes: set[tuple[str, str]] = set()

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.new.append(((route, status, bisect_left(_BUCKETS, seconds)), 1))
        self._seconds.new.append(((route,), seconds))

    def count_prediction(self, model: str, label: str, verdict: str | None) -> None:
        self._images.new.append(((model, label, verdict or ""), 1))

    def count_answers(self, model: Model, answers: Answers) -> None:
        labels = map(model.labels.__getitem__, answers.winners.tolist())
        places = answers.verdicts
        verdicts = repeat("") if places is None else map(VERDICTS.__getitem__, places.tolist())
        self._images.new.extend(zip(zip(repeat(model.name), labels, verdicts), repeat(1)))

    def count_errors(self, codes: Iterable[str]) -> None:
        self._errors.new.extend(((code,), 1) for code in codes)

    def publish_counts(self) -> None:
        for tally in self._requests, self._images, self._errors:
            if tally.new:
                tally.publish()

    def publish_seconds(self) -> None:
        self._seconds.publish()

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals = {family.name: family for family in self._totals()}
        requests, seconds, images = (
            _counts(totals.pop(name, None)) for name in (_REQUESTS, _SECONDS, _IMAGES)
        )
        yield _counter("wxb_requests", "Requests.", requests, "route", "status")
        yield _histogram(_summed(requests, "route", "bucket"), _summed(seconds, "route"))
        by_class = [
            (_OTHER if labels["label"] == _NAMELESS else labels, count) for labels, count in images
        ]
        yield _counter("wxb_predictions", "Images, by winning class.", by_class, "model", "label")
        judged = [(labels, count) for labels, count in images if labels["verdict"]]
        yield _counter("wxb_verdicts", "Images, by verdict.", judged, "model", "verdict")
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

    def _image_series(self, model: str, label: str, verdict: str) -> Counter:
        """Years of swaps must not add series for ever, so past the limit a class has no name."""
        if (model, label) not in self._classes:
            if len(self._classes) >= MAX_CLASS_SERIES:
                return self._by_class(model, _NAMELESS, verdict)
            self._classes.add((model, label))
        return self._by_class(model, label, verdict)


def _counts(family: Metric | None) -> _Counts:
    samples = family.samples if family else []
    return [(each.labels, each.value) for each in samples if each.name.endswith("_total")]


def _summed(counts: _Counts, *names: str) -> dict[tuple[str, ...], float]:
    """The totals by these labels, over all the others."""
    sums: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for labels, count in counts:
        sums[tuple(labels[name] for name in names)] += count
    return sums


def _counter(name: str, text: str, counts: _Counts, *labels: str) -> Metric:
    family = CounterMetricFamily(name, text, labels=labels)
    for values, count in _summed(counts, *labels).items():
        family.add_metric(values, count)
    return family


def _histogram(counts: dict[tuple[str, ...], float], sums: dict[tuple[str, ...], float]) -> Metric:
    text = "From a request's last byte to its answer."
    histogram = HistogramMetricFamily("wxb_request_duration_seconds", text, labels=["route"])
    bounds = [*(str(float(bound)) for bound in _BUCKETS), "+Inf"]
    for (route,), seconds in sums.items():
        totals = accumulate(counts.get((route, str(place)), 0) for place in range(len(bounds)))
        histogram.add_metric([route], list(zip(bounds, totals, strict=True)), seconds)
    return histogram
