"""The folder in which the workers keep their counts for Prometheus.

systemd empties /dev/shm when its owner logs out, and cleaners empty /tmp. The counts then start
again from zero, as after a restart, and nothing else is disturbed.
"""

import os
import shutil
import tempfile
from pathlib import Path

from prometheus_client import values


class Scratch:
    def __init__(self) -> None:
        """Call this before any metric is made."""
        # /dev/shm stays writable in a read-only container, and never stalls on a busy disk.
        parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self.folder = Path(tempfile.mkdtemp(prefix="wxb-", dir=parent))
        self._owner = os.getpid()
        self._name = ""
        self.renew()
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(self.folder)
        values.ValueClass = values.MultiProcessValue(lambda: self._name)  # type: ignore[no-untyped-call]

    def renew(self) -> None:
        """Give this process new files. prometheus_client opens them when it sees a new name."""
        self.folder.mkdir(0o700, exist_ok=True)
        if self.folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} was made anew by another user")
        self._name = f"{os.getpid()}-{os.urandom(4).hex()}"
        (self.folder / self._name).touch()

    def mend(self) -> None:
        if not (self.folder / self._name).exists():
            self.renew()

    def remove(self) -> None:
        if os.getpid() == self._owner:  # Workers leave through the master's code too.
            shutil.rmtree(self.folder, ignore_errors=True)
