"""Groups of real servers."""

import contextlib

import pytest
from tests.harness.mpirun import Launcher


@pytest.fixture(scope="session")
def launcher():
    with contextlib.closing(Launcher()) as made:
        yield made


@pytest.fixture
def launch(launcher):
    """As `Launcher.launch`, for groups that end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *members, **options: stack.enter_context(contextlib.closing(launcher.launch(*members, **options)))


@pytest.fixture
def start(launcher, launch):
    return lambda size, *flags, **options: launch(*[launcher.member(*flags)] * size, **options).connect()


@pytest.fixture(scope="module")
def groups(launcher):
    """Gives the module's group of a size. Each must stop cleanly in the end."""
    started = {}
    with contextlib.ExitStack() as stack:

        def of(size):
            if size not in started:
                started[size] = stack.enter_context(contextlib.closing(launcher.start(size)))
            return started[size]

        yield of
        for group in started.values():
            group.stop()


def _emptied(group):
    yield group
    for named in [*group.leader.jobs(), *group.leader.datasets()]:
        named.delete()


@pytest.fixture
def pair(groups):
    yield from _emptied(groups(2))


@pytest.fixture(params=[2, 4])
def group(groups, request):
    yield from _emptied(groups(request.param))
