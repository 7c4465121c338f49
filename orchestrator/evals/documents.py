"""Read and write the JSON files of evals, ours and other tools'."""

import json
import time
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.core.value import Value
from orchestrator.system import files

T = TypeVar("T")
VERSION = 1
TEXT_LIMIT = 50_000
SIZE_LIMIT = 50 * files.MEGABYTE


def _known(version: int) -> int:
    if version > VERSION:
        raise ValueError("a newer orchestrate wrote this file; upgrade to read it")
    return version


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


Text = Annotated[str, Field(max_length=TEXT_LIMIT), AfterValidator(_not_blank)]
MaybeText = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Record(Value):
    """An object in one of these files."""

    model_config = ConfigDict(allow_inf_nan=False)


class CamelRecord(Record):
    """A Record whose keys are in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel)


class Versioned(Record):
    """A file that users keep. One with no version is another tool's."""

    version: Annotated[int, AfterValidator(_known)] = VERSION


def load(path: Path) -> Any:
    text = files.read_text(path, SIZE_LIMIT)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
        json.dumps(data, ensure_ascii=False).encode()  # JSON can spell half a surrogate pair
    except json.JSONDecodeError as error:
        rest = one_line(text[error.pos : error.pos + 200], 30)
        raise Refused(
            f"{path}:{error.lineno}: not valid JSON at {f'`{rest}`' if rest else 'the end of the file'}: "
            f"{error.msg}. Fix it: JSON allows no comments, trailing commas or text around it."
        ) from None
    except UnicodeEncodeError:
        raise Refused(f"{path} holds half of a \\u surrogate pair. Remove it and try again.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} cannot be read: {one_line(str(error))}. Fix it and try again.") from None
    return data


def check(data: object, kind: type[T], path: Path, form: str) -> T:
    """`form` tells the user what the file should look like."""
    try:
        return TypeAdapter(kind).validate_python(data)
    except ValidationError as error:
        faults = [
            f"{_place(each['loc'])}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()[:3]
        ]
        raise Refused(f"{path}: {one_line('; '.join(faults), 600)}. {form}") from None


def read(path: Path, kind: type[T], form: str) -> T:
    return check(load(path), kind, path, form)


def dumps(value: object, escaped: bool = False) -> str:
    """`escaped` is for a terminal, which would obey some characters."""
    return json.dumps(value, indent=2, ensure_ascii=escaped, default=_plain)


def write(path: Path, value: object) -> None:
    files.write_text(path, dumps(value) + "\n")


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _plain(value: object) -> object:
    return value.model_dump(mode="json", by_alias=True) if isinstance(value, BaseModel) else str(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key `{key}` has two values in one object")
        found[key] = value
    return found


def _place(location: tuple[int | str, ...]) -> str:
    steps = [f"item {step + 1}" if isinstance(step, int) else f"`{step}`" for step in location]
    return ", ".join(steps) or "the top level"
