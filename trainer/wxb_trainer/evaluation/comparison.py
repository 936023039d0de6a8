"""Two models on the same images."""

from msgspec import Struct

from wxb.model import Model
from wxb_trainer.evaluation.outcomes import Outcomes
from wxb_trainer.evaluation.statistics import chance_of, interval

_SIGNIFICANT = 0.05


class Side(Struct, frozen=True):
    model: str
    version: str
    accuracy: float
    interval: tuple[float, float]
    lacks: list[str]
    """Classes of the data that this model does not have. It gets all their images wrong."""


class Change(Struct, frozen=True):
    label: str
    images: int
    fixed: int
    broken: int


class Comparison(Struct, frozen=True, kw_only=True):
    images: int
    seen: int
    """Left out, since one model or the other was trained on them."""
    on_training_data: bool
    new: Side
    old: Side
    fixed: int
    """Wrong in the old model, and right in the new."""
    broken: int
    classes: list[Change]
    """Those in which anything changed, the greatest net change first."""
    p_value: float
    conclusion: str


def compare(new: Model, old: Model, ours: Outcomes, theirs: Outcomes) -> Comparison:
    seen = ours.seen | theirs.seen
    used = seen if seen.all() else ~seen
    labels, classes = ours.images.labels[used], ours.images.classes
    groups = ours.groups[used]
    gains = ours.judged.right[used].astype(int) - theirs.judged.right[used]

    def side(model: Model, outcomes: Outcomes) -> Side:
        accuracy = float(outcomes.judged.right[used].mean())
        lacks = [classes[k] for k in sorted(set(labels[outcomes.judged.truths[used] < 0]))]
        return Side(model.name, model.version, accuracy, interval(accuracy, groups), lacks)

    def change(label: int) -> Change:
        own = gains[labels == label]
        return Change(classes[label], len(own), int((own > 0).sum()), int((own < 0).sum()))

    changes = [change(label) for label in sorted(set(labels[gains != 0]))]
    p_value = chance_of(gains, groups)
    return Comparison(
        images=len(labels),
        seen=int(seen.sum()),
        on_training_data=bool(seen.all()),
        new=side(new, ours),
        old=side(old, theirs),
        fixed=int((gains > 0).sum()),
        broken=int((gains < 0).sum()),
        classes=sorted(changes, key=lambda each: -abs(each.fixed - each.broken)),
        p_value=p_value,
        conclusion=_conclusion(int(gains.sum()), bool(gains.any()), p_value, bool(seen.all())),
    )


def _conclusion(gain: int, differ: bool, p_value: float, all_seen: bool) -> str:
    if all_seen:
        return "Every image was trained on, so this says nothing of which model is better."
    if not differ:
        return "The two models are right on exactly the same images."
    if p_value >= _SIGNIFICANT:
        return f"The difference could well be chance (p = {p_value:.2g}). More images might tell."
    odds = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"The new model is {'better' if gain > 0 else 'worse'}, by more than chance ({odds})."
