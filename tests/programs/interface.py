"""interface.py: prints what programs and scripts may rely on, as JSON. It runs under any release."""

import dataclasses
import inspect
import json

import mpiloc
from mpiloc.cli.commands import _parser
from mpiloc.mapreduce.options import Options

MADE_BY_THE_LIBRARY = ("Report", "Result", "SplitFile")


def parameters(function):
    """A parameter that can be given by position has its number. One that must be given has `required`."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        f"{each.name}{f'@{position}' * (each.kind < each.KEYWORD_ONLY)}{' required' * is_required(each)}"
        for position, each in enumerate(found)
        if each.kind != each.VAR_KEYWORD
    ]


def is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL


def library():
    for name in [*mpiloc.__all__, "File", "open"]:
        value = getattr(mpiloc, name)
        yield name, [] if name in MADE_BY_THE_LIBRARY else parameters(value)
        for member in dir(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                attribute = inspect.unwrap(getattr(value, member))
                is_ours = inspect.isfunction(attribute) or inspect.ismethod(attribute)
                yield f"{name}.{member}", parameters(attribute) if is_ours else []
    yield "options of run", [field.name for field in dataclasses.fields(Options)]


def command_line():
    for name, command in _parser()._actions[-1].choices.items():
        words = [(flag, action) for action in command._actions for flag in action.option_strings or [action.dest]]
        required = [f"{flag} required" for flag, action in words if action.required]
        yield (
            f"mpiloc {name}",
            [f"{flag} {at}".strip() for flag, action in words for at in action.choices or [""]] + required,
        )


print(json.dumps(dict([*library(), *command_line()])))
