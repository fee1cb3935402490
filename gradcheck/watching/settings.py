"""What an author has declared about their ops: `[tool.gradcheck]` in pyproject.toml."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

_KINDS = {"ignore": list, "overwrites": dict, "accuracy": dict}
_EXAMPLES = {
    "ignore": '["Round"]',
    "overwrites": '{ SwiGLU = ["a", "b"] }',
    "accuracy": "{ Solve = 1e-3 }",
}


@dataclass(frozen=True)
class Settings:
    ignore: tuple[Any, ...] = ()
    """Names, which may hold `*`, or the Functions themselves."""
    overwrites: Mapping[str, Any] = field(default_factory=dict)
    accuracy: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def find(cls, folder: Path, ignore: Iterable[Any] | str = ()) -> Settings:
        """Those of the nearest pyproject.toml at or above the folder, with more ops to ignore."""
        files = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
        path = next((path for path in files if path.is_file()), None)
        table = _read(path) if path else {}
        more = [ignore] if isinstance(ignore, str | type) else ignore
        table["ignore"] = (*table.get("ignore", ()), *more)
        return cls(**table)

    def ignores(self, function: Any, names: tuple[str, ...]) -> bool:
        return any(
            _matches(entry, names)
            if isinstance(entry, str)
            else getattr(entry, "__self__", entry) is function
            for entry in self.ignore
        )

    def options(self, names: tuple[str, ...]) -> dict[str, Any]:
        """The arguments of `check` for an op that goes by these names."""
        tables = {"overwrites": self.overwrites, "accuracy": self.accuracy}
        return {
            key: v
            for key, table in tables.items()
            for name, v in table.items()
            if _matches(name, names)
        }


def _matches(pattern: str, names: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names)


def _read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    table: dict[str, Any] = document.get("tool", {}).get("gradcheck", {})
    for key, value in table.items():
        if key not in _KINDS:
            raise ValueError(f"{path}: [tool.gradcheck] takes {', '.join(_KINDS)}, and not `{key}`")
        if not isinstance(value, _KINDS[key]) or not all(isinstance(name, str) for name in value):
            raise ValueError(f"{path}: in [tool.gradcheck], write {key} = {_EXAMPLES[key]}")
    return table
