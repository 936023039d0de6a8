"""Training and evaluating wxb models."""

from typing import TYPE_CHECKING

from wxb import lazy

if TYPE_CHECKING:
    from wxb_trainer.evaluation import Evaluation, evaluate
    from wxb_trainer.summary import Summary, Training
    from wxb_trainer.training import train
else:
    __getattr__ = lazy.exports(
        __name__,
        evaluation=["Evaluation", "evaluate"],
        summary=["Summary", "Training"],
        training=["train"],
    )

__all__ = ["Evaluation", "Summary", "Training", "evaluate", "train"]
