"""Finds the values that a chart does not read, by changing each and rendering again.

Looking keys up in the chart's values.yaml would not do: charts read keys that
they don't list there, and list keys that they no longer read.
"""

import copy
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ValuePath = tuple[str | int, ...]


def leaves(value: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    if isinstance(value, dict) and (value or not path):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def name_of(path: ValuePath) -> str:
    """The items of one list share a name, so that one of them can stand for all."""
    return ".".join("*" if isinstance(part, int) else part for part in path)


def marker(index: int) -> str:
    return f"marker{index}x"


def something_else(value: Any, text: str) -> Any:
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case dict():
            return {text: text}
        case list():
            return [text]
        case _:
            return text


def with_changes(
    values: dict[str, Any], changes: dict[ValuePath, Any]
) -> dict[str, Any]:
    changed = copy.deepcopy(values)
    for path, value in changes.items():
        parent: Any = changed
        for part in path[:-1]:
            parent = parent[part]
        parent[path[-1]] = value
    return changed


@dataclass
class ValueUse:
    """The values given to one chart over all cases. One case may switch off what reads a value."""

    helm: str
    chart: Path
    given: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)

    def unread(self) -> list[str]:
        return sorted(self.given - self.read)

    def render(self, values: dict[str, Any]) -> str:
        """The chart's objects, or its complaint: a template that refuses a value has read it."""
        command = [self.helm, "template", "check", str(self.chart), "--values", "-"]
        command.append("--skip-schema-validation")
        result = subprocess.run(
            command,
            input=json.dumps(values),
            capture_output=True,
            text=True,
            check=False,
        )
        return result.stdout if result.returncode == 0 else result.stderr

    def examine(self, values: dict[str, Any]) -> None:
        changes = {
            path: something_else(value, marker(index))
            for index, (path, value) in enumerate(leaves(values))
            if name_of(path) not in self.read
        }
        if not changes:
            return
        self.given |= set(map(name_of, changes))
        self.find_markers(values, changes)
        original = self.render(values)
        for path, value in changes.items():
            if (
                name_of(path) not in self.read
                and self.render(with_changes(values, {path: value})) != original
            ):
                self.read.add(name_of(path))

    def find_markers(
        self, values: dict[str, Any], changes: dict[ValuePath, Any]
    ) -> None:
        """Most text is printed as it is, so one render settles it all."""
        texts = {
            path: value for path, value in changes.items() if isinstance(value, str)
        }
        rendered = self.render(with_changes(values, texts))
        self.read |= {name_of(path) for path, text in texts.items() if text in rendered}
