"""The base class of what people, models and other programs write, and we must validate."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable, validated record. Where a field has an alias, the alias is its name in the data."""

    # Most commands touch few of these classes, so each builds its validator on first use.
    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True, serialize_by_alias=True)
