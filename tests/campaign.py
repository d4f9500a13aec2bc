"""`make test` runs a short form of the trials, and `make faults` all of them at full length."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--campaign", action="store_true", help="run the trials at full length")


@pytest.fixture
def is_campaign(request):
    return request.config.getoption("--campaign")


@pytest.fixture
def note(record_property):
    """Adds what a trial measured to the campaign's table."""
    return lambda text: record_property("note", text)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--campaign"):
        long = [item for item in items if item.get_closest_marker("campaign")]
        items[:] = [item for item in items if item not in long]
        config.hook.pytest_deselected(items=long)


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--campaign"):
        return
    terminalreporter.section("fault campaign")
    outcomes = ("passed", "failed", "error", "skipped")
    reports = [report for outcome in outcomes for report in terminalreporter.stats.get(outcome, [])]
    for report in sorted(reports, key=lambda report: report.start):
        trial = report.head_line.removeprefix("test_").replace("_", " ")
        notes = "; ".join(text for _, text in report.user_properties)
        terminalreporter.line(
            f"{report.outcome:<7} {report.duration:5.0f} s  {trial:<90} {notes}".rstrip()
        )
