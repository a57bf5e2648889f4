"""Layers of config keys: sorting keys into them, and validating them against pydantic models."""

import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from fsopt.config.document import Document, Place, as_list, normalize_key
from fsopt.data.source import Source
from fsopt.errors import suggestion

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")


class Located(NamedTuple):
    value: Any
    place: Place

    def items(self) -> list["Located"]:
        """Each item of a list with its place, or the single value."""
        return [Located(item, (*self.place, i)) for i, item in enumerate(as_list(self.value))]


# The keys of the top level, of one entry, or of the overrides. In `lower | upper`, the upper layer wins.
Layer = dict[str, Located]


def as_layer(mapping: dict[str, Any], place: Place) -> Layer:
    return {normalize_key(key): Located(value, (*place, key)) for key, value in mapping.items()}


def only(layer: dict[str, Value], keys: Collection[str]) -> dict[str, Value]:
    return {key: given for key, given in layer.items() if key in keys}


def without(layer: dict[str, Value], keys: Collection[str]) -> dict[str, Value]:
    return {key: given for key, given in layer.items() if key not in keys}


def values(layer: Layer) -> dict[str, Any]:
    return {key: given.value for key, given in layer.items()}


def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Map each normalised config key to the name of the model's field."""
    names = (field.alias or name for name, field in model.model_fields.items())
    return {normalize_key(name): name for name in names}


IDENTITY_KEYS = ("name", "path", "label")  # identify a dataset, so they cannot be inherited
READING_KEYS = [key for key in keys_of(Source) if key not in IDENTITY_KEYS]


def sort_keys(keys: Mapping[Any, Any], *groups: Collection[str]) -> list[dict[str, Any]]:
    """Normalise the keys and split them up: one dict for each group, then one for the keys in no group."""
    given = {normalize_key(str(key)): value for key, value in keys.items()}
    return [*(only(given, group) for group in groups), without(given, set().union(*groups))]


def fields(model: type[BaseModel], layer: Layer) -> dict[str, Any]:
    """The layer's values for the model's fields."""
    return {name: layer[key].value for key, name in keys_of(model).items() if key in layer}


def validate(document: Document, model: type[Model], layer: Layer, place: Place) -> Model | None:
    """Build the model from the layer. On failure, add each error to `document` and return None."""
    try:
        result = model.model_validate(fields(model, layer))
    except ValidationError as failure:
        # If a list's only item is invalid, pydantic also calls the list too short. Drop that error.
        errors = [error for error in failure.errors() if error["type"] != "too_short" or not error["input"]]
        by_place = {tuple(error["loc"][:2]): error for error in reversed(errors or failure.errors())}
        for error in reversed(by_place.values()):
            key, *steps = error["loc"] or ("",)
            given = layer.get(normalize_key(str(key)))
            at = (*given.place, *steps) if given else place_of_key(error["msg"], layer, place)
            document.add_error(at, _explain(error))
        return None
    for name, value in fields(model, layer).items():  # pydantic would accept `true` as 1
        if type(value) is bool and type(getattr(result, name, None)) in (int, float):
            key = normalize_key(name)
            document.add_error(layer[key].place, f"{key}: should be a number; got {value}.")
    return result


def parse_keys(model: type[Model], given: dict[str, Any]) -> Model:
    """Build the model from plain keys and values, or raise one InputError that lists every mistake."""
    document = Document({})
    layer = as_layer(given, ())
    report_unknown(document, layer, keys_of(model), "unknown setting {}.")
    result = validate(document, model, layer, ())
    document.raise_errors()
    assert result is not None
    return result


def place_of_key(message: str, layer: Layer, default: Place) -> Place:
    """The place of the first key of the layer that the message mentions."""
    words = message.replace("`", " ").replace(":", " ").split()
    return next((layer[word].place for word in words if word in layer), default)


def report_unknown(document: Document, layer: Layer, known: Iterable[str], template: str) -> None:
    """Add an error for each unknown key. `template` has a `{}` for the key."""
    known = list(known)
    for key, given in without(layer, known).items():
        document.add_error(given.place, f"{template.replace('{}', repr(key))} {suggestion(key, known)}")


def _explain(error: Any) -> str:
    key = ".".join(step for step in error["loc"] if isinstance(step, str) and step.isidentifier())
    got = reprlib.repr(error["input"]) if error["input"] is not None else "no value"
    if error["type"] == "value_error":
        text = str(error["ctx"]["error"])
    elif error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        text = f"{got} is not a choice. {suggestion(str(error['input']), choices)}"
    elif error["type"] == "too_short" and not error["input"]:
        text = "the list is empty; give at least one value."
    elif error["type"] in ("missing", "extra_forbidden"):
        text = "this key is required." if error["type"] == "missing" else "unknown key."
    else:
        text = f"{error['msg'].removeprefix('Input ')}; got {got}."
    return f"{key}: {text}" if key and not text.startswith(key) else text
