"""The same training runs with this checkout and with another version of wxb."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.common import WORK, Row, Run, alternate, compare, timed, wxb_command
from bench.training import saved, shifted_copies
from wxb.text import percent
from wxb_trainer.encoding.stream import Decoded

_MODEL = WORK / "model.npz"
_ONE_FIT = """
import sys, time, numpy, wxb_trainer
arrays = numpy.load(sys.argv[1])
data, train = (arrays["images"], arrays["labels"]), wxb_trainer.train
start = time.perf_counter()
train(data, features="pixels", loss=sys.argv[2], reg=float(sys.argv[3]))
print(time.perf_counter() - start)
"""


def on_pixels(
    released: Path, roots: dict[str, str], data: dict[str, Decoded], rounds: int
) -> Iterator[Row | str]:
    """`roots` and `data` hold CIFAR-10 and Fashion-MNIST, as folders and decoded."""
    both = partial(_side_by_side, released, rounds)
    for name, loss, reg in (
        ("CIFAR-10", "softmax", 1e-3),
        ("CIFAR-10", "svm", 1e-2),
        ("CIFAR-10", "squared-svm", 1e-2),
        ("Fashion-MNIST", "softmax", 1e-4),
    ):
        yield from both(f"{name} {loss}, λ = {reg:g}", partial(_fit, saved(data[name]), loss, reg))
    for name, loss in (
        *(("CIFAR-10", loss) for loss in ("softmax", "svm", "squared-svm")),
        ("Fashion-MNIST", "softmax"),
    ):
        yield from both(f"{name}, `--loss {loss}`", partial(_train, roots[name], f"--loss {loss}"))
    yield from both("CIFAR-10, and `evaluate --report`", partial(_and_report, roots["CIFAR-10"]))
    for copies in 1, 10:
        with shifted_copies(data["CIFAR-10"], copies) as file:
            yield from both(f"{copies * 50_000:,} images in an `.npz`", partial(_train, file, ""))


def on_patches(released: Path, roots: dict[str, str], cifar10: Decoded) -> Iterator[Row | str]:
    """Once each, since they take minutes."""
    both = partial(_side_by_side, released, 1)
    for name, more in (
        ("Fashion-MNIST", ""),
        *(("CIFAR-10", more) for more in ("", "--filters 512 --mirror", "--filters 2048 --mirror")),
    ):
        options = f"--features patches {more}".strip()
        yield from both(f"{name}, `{options}`", partial(_train, roots[name], options))
    with shifted_copies(cifar10, 10) as file:
        options = "--features patches"
        yield from both(f"500,000 images, `{options}`", partial(_train, file, options))


def _side_by_side(
    released: Path, rounds: int, title: str, run: Callable[[Path], Run]
) -> Iterator[Row | str]:
    programs, last = {"wxb": wxb_command(), "wxb, released": released}, {}

    def seconds(name: str) -> float:
        last[name] = run(programs[name])
        return last[name].seconds

    yield from compare(title, "s", alternate({n: partial(seconds, n) for n in programs}, rounds))
    yield "; ".join(
        f"{name}: {each.megabytes:,.0f} MB {each.output}" for name, each in last.items()
    )


def _fit(file: Path, loss: str, reg: float, program: Path) -> Run:
    run = timed([program.with_name("python"), "-c", _ONE_FIT, file, loss, reg])
    return Run(float(run.output), run.megabytes, "")


def _train(data: object, options: str, program: Path) -> Run:
    """Its output is the test accuracy, if there is one."""
    words = "--features", "pixels", *options.split(), "--json", "--force", "--out", _MODEL
    run = timed([program, "train", data, *words], WXB_CACHE_MB=0)
    test = json.loads(run.output)["test"]
    return run._replace(output=percent(test["accuracy"]) if test else "")


def _and_report(root: str, program: Path) -> Run:
    training = _train(root, "", program)
    report = timed([program, "evaluate", _MODEL, root, "--report", WORK / "report.html"])
    return Run(training.seconds + report.seconds, max(training.megabytes, report.megabytes), "")
