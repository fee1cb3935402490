"""Grades a folder of students' files against a NumPy solution.

    python examples/grading/grade.py examples/grading/submissions

It runs the files, so use it only on code that you would run anyway.
"""

import runpy
import sys
from pathlib import Path

from solution import EXERCISES

from gradcheck import Manual, check

for path in sorted(Path(sys.argv[1]).glob("*.py")):
    for name, (solution, inputs) in EXERCISES.items():
        try:
            code = runpy.run_path(str(path))
            subject = Manual(code[name], code[f"{name}_backward"])
            report = check(subject, inputs, against=solution, raise_exception=False)
            print(f"{path.stem}, {name}: pass" if report else f"{path.stem}, {report}")
        except Exception as error:
            print(f"{path.stem}, {name}: does not run: {error!r}")
