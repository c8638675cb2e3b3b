"""Typed settings, whose mistakes are reported in one line."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from harken.errors import HarkenError


class Settings(BaseModel):
    # A command uses few of the settings that it imports, so each is built at its first use.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: object, source: object) -> Self:
        """Validate `values`, which came from the file or argument named by `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise HarkenError(f"{source}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    # Inside a union, pydantic puts the variant's kind between the section and its key.
    path = problem["loc"]
    key = ".".join(
        map(str, (path[0], *path[2:]) if len(path) > 2 and path[0] == "encoder" else path)
    )
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'"
    if problem["type"] == "missing":
        return f"'{key}' is missing"
    message = problem["msg"].removeprefix("Value error, ")
    return f"'{key}': {message}" if key else message
