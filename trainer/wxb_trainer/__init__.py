"""Training and evaluating wxb models."""

from typing import TYPE_CHECKING

from wxb import lazy

if TYPE_CHECKING:
    from wxb_trainer.auditing import Finding, audit
    from wxb_trainer.evaluation import Evaluation, evaluate
    from wxb_trainer.training import train
    from wxb_trainer.training.summary import Summary, Training
else:
    __getattr__ = lazy.exports(
        __name__,
        auditing=["Finding", "audit"],
        evaluation=["Evaluation", "evaluate"],
        training=["Summary", "Training", "train"],
    )

__all__ = ["Evaluation", "Finding", "Summary", "Training", "audit", "evaluate", "train"]
