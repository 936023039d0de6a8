"""Preconditioned L-BFGS (Nocedal and Wright, Numerical Optimization, algorithms 7.4 and 7.5).

An iteration reads the images twice: for the gradient, and for the direction's scores. The line
search then works on scores alone, so it is nearly free and can afford to be nearly exact.
SciPy's L-BFGS-B can neither search on scores nor renew its preconditioner, and is slower for it.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from wxb.arrays import Floats
from wxb_trainer.optim.curvature import Preconditioner
from wxb_trainer.optim.matrix import Matrix
from wxb_trainer.optim.objective import Objective, Point, dot

_MEMORY = 10
_LINE_TRIALS = 40


def descend(
    matrix: Matrix,
    objective: Objective,
    point: Point,
    curvature: Callable[[Floats], Preconditioner],
) -> Iterator[float]:
    """Move `point` downhill in place, yielding the objective at the start and after each step.

    It ends by itself only where it finds no lower point. If the gradient agrees that there is none
    worth finding, it says so by repeating the last value.
    """
    slopes = np.empty_like(point.scores)
    value, _ = objective.along(point, point, 0.0, slopes)
    yield value
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    last: tuple[Floats, Floats] | None = None
    iteration = refresh = 0
    while True:
        gradient = matrix.gradient(slopes)
        gradient[:, :-1] += 2 * objective.reg * point.weights[:, :-1]
        if iteration == refresh:  # Often while the curvature changes fast, then ever more rarely.
            precondition, refresh = curvature(slopes), 2 * iteration + 1
            history.clear()
        if last and dot(last[0], gradient - last[1]) > 0:
            history.append((last[0], gradient - last[1]))
        heading = -_inverse_hessian_times(gradient, history, precondition)
        direction = Point(heading, matrix.scores(heading))
        descent = dot(gradient, heading)
        step, lower = _line_search(objective, point, direction, value, descent, slopes)
        if not lower < value:
            if abs(descent) <= 1e-3 * value:
                yield value
            return
        for moving, towards in (point.weights, heading), (point.scores, direction.scores):
            towards *= step
            moving += towards
        del direction, towards  # N×K floats that the next direction would otherwise sit beside.
        last, value, iteration = (heading, gradient), lower, iteration + 1
        yield value


def _inverse_hessian_times(
    gradient: Floats, history: deque[tuple[Floats, Floats]], precondition: Preconditioner
) -> Floats:
    """The two-loop recursion over past (step, change of gradient) pairs."""
    result = gradient.copy()
    factors = []
    for step, change in reversed(history):
        factors.append(dot(step, result) / dot(step, change))
        result -= factors[-1] * change
    result = precondition(result)
    if history:
        step, change = history[-1]
        result *= dot(step, change) / dot(change, precondition(change))
    for (step, change), factor in zip(history, reversed(factors), strict=True):
        result += (factor - dot(change, result) / dot(step, change)) * step
    return result


def _line_search(
    objective: Objective,
    point: Point,
    direction: Point,
    start: float,
    descent: float,
    slopes: Floats,
) -> tuple[float, float]:
    """A step that meets the strong Wolfe conditions, found by guarded secants, and its value."""
    if not descent < 0:
        return 0.0, np.inf
    low, low_slope, high, high_slope = 0.0, descent, np.inf, np.inf
    trial = min(1.0, 2 * start / -descent)  # A parabola with a farther minimum would dip below 0.
    for attempt in range(_LINE_TRIALS):
        step = trial
        value, slope = objective.along(point, direction, step, slopes)
        if abs(slope) <= -0.1 * descent and value <= start + 0.1 * step * descent:
            break
        if slope < 0:
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope
        if high == np.inf:
            trial = step * min(8.0, descent / min(descent - slope, descent / 8))
        elif value > start or attempt % 3 == 2:  # Secants creep where the slope jumps.
            trial = low + (high - low) * (0.5 if low else 0.2)
        else:
            trial = low + (high - low) * min(0.9, max(0.1, low_slope / (low_slope - high_slope)))
    return step, value
