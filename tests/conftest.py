"""Fixtures over the harness package; docs/internals/development.md shows their use."""

import contextlib

import pytest

from harness.browser import Browser
from harness.qemu import Machine
from harness.qprof import Qprof


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true",
                     help="rewrite tests/golden with what qprof prints now")


@pytest.fixture
def qprof(tmp_path):
    return Qprof(tmp_path)


@pytest.fixture
def qprofiler(tmp_path):
    return Qprof(tmp_path, "qprofiler")


@pytest.fixture
def boot():
    """Takes Machine's arguments. The machines end with the test."""
    with contextlib.ExitStack() as machines:
        yield lambda *arguments, **options: machines.enter_context(Machine(*arguments, **options))


@pytest.fixture(scope="session")
def browser():
    with Browser() as chromium:
        yield chromium
