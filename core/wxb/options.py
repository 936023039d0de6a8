"""Options that are declared once, as a dataclass's fields, for Python and the command line."""

import os
from collections.abc import Callable
from dataclasses import field, fields
from typing import Any, TypeVar

import click

from wxb.errors import WxbError

Command = TypeVar("Command", bound=Callable[..., Any])


class Number(click.FloatRange):
    """A range that also refuses NaN, which passes every comparison by failing it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if number - number != 0:
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def option(
    default: Any, kind: "click.ParamType[Any]", text: str, secret: bool = False, **more: Any
) -> Any:
    """A field with its range and its help. `more` goes to `click.option`."""
    return field(default=default, repr=not secret, metadata={"type": kind, "help": text, **more})


def flags(options: Any, variables: str | None = None) -> Callable[[Command], Command]:
    """Give a command a flag for each option, and perhaps a variable with the prefix `variables`."""

    def add(command: Command) -> Command:
        for each in reversed([each for each in fields(options) if each.metadata]):
            variable = {"envvar": f"{variables}{each.name.upper()}"} if variables else {}
            command = click.option(
                f"--{each.name.replace('_', '-')}",
                default=each.default,
                is_flag=each.metadata["type"] is click.BOOL,
                show_envvar=True,
                **{**variable, **each.metadata},
            )(command)
        return command

    return add


def check(options: Any) -> None:
    """Refuse from Python whatever the command line would, and hold each value as it would."""
    for each in fields(options):
        value = getattr(options, each.name)
        if each.metadata and (value is not None or each.default is not None):
            text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            try:
                object.__setattr__(options, each.name, each.metadata["type"](text))
            except click.BadParameter as error:
                message = f"Invalid value for {each.name}: {error.message}"
                raise WxbError(message, "invalid_parameter") from None
