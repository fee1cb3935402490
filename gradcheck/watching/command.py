"""`gradcheck run`: a script, watched for its first few backward passes."""

import runpy
import sys
import threading
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from gradcheck.watching.settings import Settings
from gradcheck.watching.watch import Watched

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


class _Enough(BaseException):
    """It passes through the script's `except Exception`."""


def execute(options: Namespace, parser: ArgumentParser) -> int:
    script = Path(options.script)
    if not (options.module or script.exists()):
        parser.error(f"there is no script {options.script}")
    if options.passes < 0:
        parser.error("--passes: expected 0 or more")
    folder = Path.cwd() if options.module else script.resolve().parent
    save = options.save and Path(options.save).resolve()  # the script may change the folder
    try:
        settings = Settings.find(folder, options.ignore)
    except ValueError as error:
        parser.error(str(error))
    sys.argv = [options.script, *options.arguments]
    sys.path.insert(0, str(folder))
    with (
        redirect_stdout(sys.stderr if options.json else sys.stdout),
        Watched(settings, raise_exception=False) as watched,
        _stopping(options.passes),
    ):
        finished = _run(options.script, options.module)
    if save:
        watched.save(save)
    print(watched.to_json() if options.json else watched)
    return _STATUS["inconclusive" if watched and not finished else watched.report.verdict]


def _run(script: str, is_module: bool) -> bool:
    """Whether it ended well. What it has defined stays alive, for its ops are yet to be checked."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    try:
        if is_module:
            runpy.run_module(script, run_name="__main__")
        else:
            main.__file__ = script
            exec(compile(Path(script).read_bytes(), script, "exec"), vars(main))
    except _Enough as enough:
        print(f"gradcheck: stopped after {enough} backward passes (see --passes)", file=sys.stderr)
    except SystemExit as ending:
        if ending.code:
            print(f"gradcheck: the script exited with {ending.code}", file=sys.stderr)
        return not ending.code
    except (Exception, KeyboardInterrupt) as error:
        traceback.print_exception(
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        )
        return False
    return True


@contextmanager
def _stopping(passes: int) -> Iterator[None]:
    """Ends the script after so many backward passes. One within another does not count."""
    count = depth = 0

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            nonlocal count, depth
            depth += 1
            try:
                result = function(*args, **kwargs)
            finally:
                depth -= 1
            count += not depth and not kwargs.get("create_graph")
            if (
                count >= passes > 0
                and not depth
                and threading.current_thread() is threading.main_thread()
            ):
                raise _Enough(count)
            return result

        return run

    patches: Any = {name: counted(getattr(torch.autograd, name)) for name in ("backward", "grad")}
    with mock.patch.multiple(torch.autograd, **patches):
        yield
