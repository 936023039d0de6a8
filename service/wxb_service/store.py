"""The models being served, kept in step with their files."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from wxb import locate
from wxb.errors import ModelError, ResourceError, WxbError
from wxb.model import Model
from wxb.modelfile import name_of, read_model, version_of
from wxb.text import listing
from wxb_service.logs import log
from wxb_service.scheduler import costs

T = TypeVar("T")

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 10
_REMOVAL_SECONDS = 0.6  # A file that is deleted and copied again this quickly was never gone.


class ModelStore:
    """`models` is replaced whole and never changed, so a request sees one version throughout."""

    def __init__(self, source: Path | None, default: str | None) -> None:
        self.source = (source or _usual_source()).absolute()
        self.models: dict[str, Model] = {}
        self.bad: dict[str, str] = {}
        """Why the file now under each of these names cannot be loaded."""
        self.on_failure: Callable[[], object] = lambda: None
        self.reports = True
        """Whether this process logs and counts changes. Under `wxb serve` only the master does."""
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._last_seen: dict[str, float] = {}
        self._retries: dict[str, float] = {}
        self._warms = False
        self._starting = threading.Lock()
        self._watcher: int | None = None
        self._lock = threading.Lock()
        self._load_changes()
        if not self.models:
            nothing = f"There is no model file (.npz) at {self.source}. Make one with 'wxb train'."
            raise ModelError(next(iter(self.bad.values()), nothing))
        self.default = self._choose_default(default)

    def get(self, name: str | None) -> Model:
        """The named model, or the default one."""
        models = self.models
        if model := models.get(name or self.default or ""):
            return model
        served = listing(sorted(models), 50) or "none"
        if name is None and self.default:
            message = f"The default model {self.default!r} has been removed. Served: {served}."
            raise WxbError(message, "model_unavailable", 503)
        if name is None:
            message = f"There is no default model. Use /models/NAME/… with one of {served}."
            raise WxbError(message, "model_required")
        if name in self.bad:
            message = f"The file of model {name!r} is damaged; the service's log says how."
            raise WxbError(message, "model_unavailable", 503)
        raise WxbError(f"There is no model {name!r}. Served: {served}.", "unknown_model", 404)

    def watch(self) -> None:
        """Make sure that this process follows the files. Threads do not survive a fork."""
        if self._watcher != os.getpid():
            with self._starting:
                if self._watcher != os.getpid():
                    self._lock = threading.Lock()
                    self._start()
                    self._watcher = os.getpid()

    def _start(self) -> None:
        """Models are warmed up here, and not before: an encoder's runtime must not cross a fork."""
        self._warms = True
        self.models = {name: m for name, m in self.models.items() if self._is_fit(name, m)}
        self.refresh()
        threading.Thread(target=self._poll, name="wxb-models", daemon=True).start()

    def refresh(self) -> None:
        with self._lock:
            before = self.models
            failed = self._load_changes()
            if self.reports:
                self.report(before, failed)

    def report(self, before: dict[str, Model], failed: list[str]) -> None:
        for name in failed:
            log(logging.ERROR, "model_rejected", model=name, error=self.bad[name])
            self.on_failure()
        for name, model in self.models.items():
            if model is not before.get(name):
                log(logging.INFO, "model_loaded", model=name, version=model.version)
        for name in before.keys() - self.models.keys():
            log(logging.INFO, "model_removed", model=name)

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.refresh()

    def _load_changes(self) -> list[str]:
        """Load what has changed. Returns the names whose new files were refused."""
        try:
            # stat() follows links, so Kubernetes' swap of a linked folder shows as a new inode.
            files = {path: path.stat() for path in locate.model_files(self.source)}
        except OSError:  # Unreadable, or changed under our hands: look again next time.
            return []
        failed, now = [], time.monotonic()
        for path, stat in files.items():
            name = name_of(path)
            stamp = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            self._last_seen[name] = now
            if self._stamps.get(name) != stamp or now > self._retries.get(name, now):
                self._stamps[name] = stamp
                self._retries.pop(name, None)
                if not self._load(name, path):
                    failed.append(name)
        for name, seen in list(self._last_seen.items()):
            if now - seen > _REMOVAL_SECONDS:
                self.models, self.bad = _without(self.models, name), _without(self.bad, name)
                del self._stamps[name], self._last_seen[name]
        return failed

    def _load(self, name: str, path: Path) -> bool:
        """Whether the file could be read. One that was only touched costs no memory."""
        try:
            if name not in self.models or self.models[name].version != version_of(path):
                model = read_model(path)
                if self._warms and not self._is_fit(name, model):
                    return True
                self.models = self.models | {name: model}
        except Exception as error:  # No file may stop the service, or this watch.
            self._reject(name, error if isinstance(error, WxbError) else f"{path}: {error!r}")
            return False
        self.bad = _without(self.bad, name)
        return True

    def _is_fit(self, name: str, model: Model) -> bool:
        """Warm it up. Only a process that serves can find out, so each reports it itself."""
        try:
            costs.warm_up(model)
        except WxbError as error:
            self._reject(name, error)
            self.report(self.models, [name])
            return False
        return True

    def _reject(self, name: str, cause: object) -> None:
        self.bad = self.bad | {name: str(cause)}
        if isinstance(cause, ResourceError):  # The file may be fine.
            self._retries[name] = time.monotonic() + _RETRY_SECONDS

    def _choose_default(self, wanted: str | None) -> str | None:
        if wanted in self.models:
            return wanted
        if wanted:
            unknown = f"The default model {wanted!r} is not among {listing(sorted(self.models))}."
            raise ModelError(self.bad.get(wanted, unknown))
        names = self.models.keys() | self.bad.keys()
        if len(names) == 1:
            return names.pop()
        bundled = {name_of(path) for path in locate.model_files(locate.BUNDLED)}
        return "cifar10-softmax" if names == bundled else None


def _without(table: dict[str, T], name: str) -> dict[str, T]:
    return {key: value for key, value in table.items() if key != name}


def _usual_source() -> Path:
    return locate.LOCAL if locate.model_files(locate.LOCAL) else locate.BUNDLED
