"""`pytest --gradcheck`. Without the flag it adds its options and nothing else."""

from typing import Any


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("gradcheck")
    group.addoption(
        "--gradcheck",
        action="store_true",
        help="check each autograd.Function and custom_op that a test runs, on its real inputs",
    )
    group.addoption("--gradcheck-save", metavar="FOLDER", help="write the failing inputs there")


def pytest_configure(config: Any) -> None:
    if config.getoption("gradcheck"):
        from gradcheck.watching.testing import Watcher

        config.pluginmanager.register(Watcher(config), "gradcheck-watcher")
