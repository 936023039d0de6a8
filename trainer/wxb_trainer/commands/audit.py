"""`wxb audit`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wxb.options import flags
from wxb.text import percent
from wxb_trainer.commands.output import check_suffix, form_options, report_option, show, table
from wxb_trainer.options import FeatureOptions

if TYPE_CHECKING:
    from wxb_trainer.auditing import Audit, Finding

_SHOWN = 50


@click.command()
@click.argument("data")
@form_options
@report_option
@flags(FeatureOptions)
def audit(data: str, form: str | None, report: Path | None, **options: Any) -> None:
    """List suspect images, the worst first. No file is changed.

    It looks for wrong labels, one picture under several labels, duplicates, blanks, outliers and
    unreadable files, in all parts of DATA.
    """
    from wxb_trainer import datasets, predictions, progress
    from wxb_trainer.auditing import Finding, audited

    check_suffix(report, ".html", ".htm")
    with progress.showing(), audited(data, FeatureOptions(**options)) as result:
        if report:
            from wxb_trainer.report import write_audit

            write_audit(report, datasets.name_of(data), result)
            show([f"Wrote {report}"], err=True)
    findings = result.findings
    if form == "json":
        click.echo(predictions.as_json_lines(findings), nl=False)
    elif form == "csv":
        fields = Finding.__struct_fields__
        rows = ([getattr(finding, name) for name in fields] for finding in findings)
        click.echo(predictions.csv_lines([fields, *rows]), nl=False)
    elif findings:
        rows = ([f.filename, f.label, f.problem, _detail(f)] for f in findings[:_SHOWN])
        show(table([["File", "Label", "Problem", ""], *rows], left=4))
        more = len(findings) - _SHOWN
        show([f"… and {more:,} more. --csv and --json list them all."] * (more > 0))
    show(_closing(result), err=True)


def _detail(finding: "Finding") -> str:
    notes = [f"looks like {finding.suggested}"] * bool(finding.suggested)
    notes += [f"a copy of {finding.copy_of}"] * bool(finding.copy_of)
    return finding.error or "; ".join(notes)


def _closing(result: "Audit") -> list[str]:
    counts = Counter(finding.problem for finding in result.findings)
    found = ", ".join(f"{count:,} {problem}" for problem, count in counts.items())
    lines = [f"Of {len(result.images.labels):,} readable images: {found or 'nothing to report'}."]
    if result.accuracy is not None and result.accuracy < 0.7:
        lines.append(
            f"The model that judged the labels is right on only {percent(result.accuracy)}, so "
            "most of its doubts are its own mistakes. Better --features would help."
        )
    return lines
