"""Every public name, argument and flag, as lines of text.

`python tests/public_interface.py` adds any new lines to public_interface.txt, and removes none.
"""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import typer

LIST = Path(__file__).with_suffix(".txt")
MODULES = ("", ".datasets", ".inference", ".models", ".plots", ".structured")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("taskgrove")


def members(cls):
    """By name, the public methods and properties that are not another library's."""
    found = {}
    for owner in filter(is_ours, reversed(cls.__mro__)):
        found |= {name: value for name, value in vars(owner).items() if not name.startswith("_")}
    return found


def public_objects():
    """By its path, each public function and class, and the classes that only they return."""
    found = {}
    for suffix in MODULES:
        module = import_module(f"taskgrove{suffix}")
        found |= {f"taskgrove{suffix}.{name}": getattr(module, name) for name in module.__all__}
    found["Fit.diagnostics()"] = import_module("taskgrove._state.diagnostics").Diagnostics
    found["explore()"] = import_module("taskgrove._explore.explorer").Explorer
    return found


def _argument_lines(path, function):
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    for place, each in enumerate(parameters):
        if each.name.startswith("_") or each.kind is each.POSITIONAL_ONLY:
            continue
        yield f"{path}({each.name})"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{path}({each.name}) is argument {place + 1}"
        if each.default is not each.empty:
            yield f"{path}({each.name}) is optional"
        if isinstance(each.default, str | int | float | tuple):
            yield f"{path}({each.name}={each.default!r})"


def _class_lines(path, cls):
    if is_ours(cls.__init__) or dataclasses.is_dataclass(cls):
        yield from _argument_lines(path, cls.__init__)
    for name, value in members(cls).items():
        yield f"{path}.{name}"
        if inspect.isfunction(value) or isinstance(value, classmethod):
            yield from _argument_lines(f"{path}.{name}", getattr(cls, name))


def _command_lines(path, command):
    yield path
    for name, each in getattr(command, "commands", {}).items():
        yield from _command_lines(f"{path} {name}", each)
    for place, each in enumerate(p for p in command.params if p.param_type_name == "argument"):
        yield f"{path}: {each.metavar} is argument {place + 1}"
    for each in (p for p in command.params if p.param_type_name == "option"):
        for flag in (*each.opts, *each.secondary_opts):
            yield f"{path} {flag}"
        if not each.required:
            yield f"{path} {each.opts[0]} is optional"
        if isinstance(each.default, str | int | float | Path):
            yield f"{path} {each.opts[0]}={each.default}"


def lines():
    found = set(_command_lines("$ taskgrove", typer.main.get_command(_application())))
    for path, value in public_objects().items():
        found.add(path)
        if inspect.isclass(value):
            found.update(_class_lines(path, value))
        elif inspect.isfunction(value):
            found.update(_argument_lines(path, value))
    return found


def _application():
    return import_module("taskgrove._cli.commands").app


def listed():
    return set(LIST.read_text("utf-8").splitlines())


if __name__ == "__main__":
    LIST.touch()
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed() | lines())), "utf-8")
