"""The base class of the records that we write and read back ourselves.

They are msgspec structs, because importing pydantic alone would take `status` longer than all else that it does.
What people and models write needs fuller validation and clearer errors, and is a pydantic `Value`.
"""

from functools import cache
from typing import Any, Self, dataclass_transform

import msgspec


@dataclass_transform()
class _KeywordOnly(msgspec.StructMeta):
    """msgspec does not pass `kw_only` on to subclasses."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        return super().__new__(cls, name, bases, namespace, kw_only=True, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(msgspec.field,))
class Serializable(msgspec.Struct, metaclass=_KeywordOnly):
    """A record with a JSON form. A field that is declared with `field(name=…)` has that name there."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def to_json(self) -> str:
        """Raises ValueError for a field of the wrong type, so that nothing unreadable is ever stored."""
        text = msgspec.json.encode(self).decode()
        self.from_json(text)
        return text

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Raises ValueError if the text is not such a record."""
        record: Self = decoder(cls).decode(text)
        return record

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> object:
        """Lets a `Value` have a record as a field."""
        from pydantic_core import core_schema  # `status` must start without pydantic

        return core_schema.no_info_plain_validator_function(
            lambda data: msgspec.convert(data, cls),
            serialization=core_schema.plain_serializer_function_ser_schema(msgspec.to_builtins),
        )


class Stored(Serializable, frozen=True):
    """An immutable record."""


class Tagged(Stored):
    """One of several kinds of record. Its class's `tag` is stored as `type`."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


@cache
def decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    """For a record's class, or a union of tagged ones."""
    return msgspec.json.Decoder(kind, strict=False)
