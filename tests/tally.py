"""Counts the cases of the last `./dev test`, and gives the reason for each skip.

Usage: tally.py BUILD_DIR
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def count_programs(log: Path, counts: Counter[str]) -> None:
    for line in log.read_text().splitlines():
        program = json.loads(line)
        output = program.get("stdout") or ""
        # A cmocka program has many cases, and one that skips prints its reason first.
        passed = output.count("[       OK ]")
        skips = re.findall(r"\[ RUN      \] (\S+)\n([^\[]*)\[  SKIPPED \]", output)
        for case, reason in skips:
            print(f"skipped {program['name']}, {case}: {reason.strip()}")
        if program["result"] == "SKIP":
            print(f"skipped {program['name']}: {output.strip()}")
            counts["skipped"] += 1
        elif program["result"] != "OK":
            counts["failed"] += max(output.count("[ RUN      ]") - passed - len(skips), 1)
        elif not passed and not skips:
            passed = 1
        counts.update(passed=passed, skipped=len(skips))


def count_pytest(report: Path, counts: Counter[str]) -> None:
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        failed = tags & {"failure", "error"}
        counts["failed" if failed else "skipped" if "skipped" in tags else "passed"] += 1


def main() -> None:
    build = Path(sys.argv[1])
    counts: Counter[str] = Counter()
    count_programs(build / "meson-logs/testlog.json", counts)
    for report in build.glob("pytest*.xml"):
        count_pytest(report, counts)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")


if __name__ == "__main__":
    main()
