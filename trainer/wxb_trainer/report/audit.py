"""What the audit's report shows."""

from pathlib import Path

from wxb_trainer.auditing import PROBLEMS, Audit, Finding
from wxb_trainer.report.page import thumbnail, write_page

_PICTURED = 300  # For each problem. The rest are listed.


def write_audit(path: Path, data_name: str, audit: Audit) -> None:
    images = audit.images
    places = {images.filename(index): index for index in range(len(images.labels))}

    def picture(filename: str) -> str | None:
        return thumbnail(images, places[filename], audit.rule)

    def side_by_side(findings: list[Finding]) -> list[list[Finding]]:
        """Each picture's copies, led by the one that the others are copies of."""
        sets: dict[str, dict[str, Finding]] = {}
        for finding in findings:
            first = finding.copy_of or finding.filename
            lead = Finding(first, images.classes[images.labels[places[first]]], finding.problem)
            sets.setdefault(first, {first: lead})[finding.filename] = finding
        return [list(members.values()) for members in sets.values()]

    write_page(
        path,
        "audit.html",
        data_name=data_name,
        audit=audit,
        found={name: [f for f in audit.findings if f.problem == name] for name in PROBLEMS},
        pictured=_PICTURED,
        picture=picture,
        side_by_side=side_by_side,
    )
