"""Prints checks as they finish."""

from collections.abc import Iterable


def report(checks: Iterable[tuple[bool, str]]) -> int:
    """Gives the exit status."""
    results = []
    for passed, text in checks:
        print("ok  " if passed else "FAIL", text, flush=True)
        results.append(passed)
    print(f"{sum(results)} passed, {results.count(False)} failed, 0 skipped")
    return int(not all(results))
