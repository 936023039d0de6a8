"""The evaluation's and the audit's reports: each one HTML file that needs nothing else."""

from wxb_trainer.report.audit import write_audit
from wxb_trainer.report.evaluation import write_report

__all__ = ["write_audit", "write_report"]
