"""Pydantic's generator of JSON Schema, made to say all that validation will ask."""

from __future__ import annotations

import enum
import json
from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import Annotated, Any

from pydantic import GetPydanticSchema, TypeAdapter, ValidationError
from pydantic.errors import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema
from pydantic.networks import pretty_email_regex
from pydantic.types import Base64Encoder, Base64UrlEncoder

from guided.schema.pydantic_types import members, numbers, texts, times
from guided.schema.pydantic_types.descriptions import (
    Core,
    Json,
    Unenforceable,
    any_of,
    noted,
    refused,
    settle_formats,
    spelt,
)
from guided.schema.pydantic_types.embedded import embedded
from guided.schema.pydantic_types.fields import named_fields, place_fields
from guided.schema.pydantic_types.limits import (
    BOUNDS,
    FUNCTIONS,
    function_of,
    late_limits,
    limited,
    own_function,
)
from guided.schema.read.formats import networks
from guided.schema.read.keywords import CLASS_MARK

_SCALARS = {"type": ["string", "number", "boolean", "null"]}
_ANY = {"type": "any"}
_MAX_FLAGS = 10
# By the start of the name of Pydantic's validator.
_REFUSALS = {
    "PathType.": "whether a path exists depends on the file system: use Path, or a Literal",
    "import_string": "whether a name can be imported depends on the program: use a Literal",
    "PaymentCardNumber.": "a card number ends in a check digit: use a str with a pattern",
    "pattern_bytes_validator": "Pydantic reads no Pattern[bytes] from JSON: use Pattern[str]",
}
# Pydantic's attempts to describe a constraint that it checks late.
_LATE_KEYWORDS = BOUNDS | {"multiple_of", "minLength", "maxLength", "minItems", "maxItems"}
_LATE_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


def describe_type(type_: Any) -> Json:
    adapter = type_ if isinstance(type_, TypeAdapter) else TypeAdapter(type_)
    config = getattr(adapter, "_config", None) or getattr(type_, "model_config", None) or {}
    generator: Any = partial(Generator, dict(config))
    schema = adapter.json_schema(schema_generator=generator)
    settle_formats(schema)
    return schema


class Generator(GenerateJsonSchema):
    """Each method named `..._schema` is called by the base class, for that type of core schema."""

    def __init__(self, config: Core, **options: Any) -> None:
        super().__init__(**options)
        self._configs = [config]
        self._cores: dict[str, Core] = {}  # the definitions, by their references

    @property
    def mode(self) -> Any:
        return "validation"  # whatever a model's json_schema_mode_override says

    def generate_inner(self, schema: Any) -> Json:
        self._configs.append(schema.get("config", self._configs[-1]))
        try:
            described = super().generate_inner(self._rewritten(schema))
            return self._within_limits(described, schema)
        except Unenforceable as cause:
            return refused(str(cause))
        except PydanticInvalidForJsonSchema as error:
            if not schema["type"].endswith("-field"):
                raise  # for a union to skip this member
            return refused(error.message)
        finally:
            self._configs.pop()

    def _rewritten(self, core: Core) -> Core:
        """`core`, or a stand-in that keeps only the user's own changes to the description."""
        metadata = dict(core.get("metadata", {}))
        if late := late_limits(core):
            inner = limited(*late, self._cores)
            described = self.generate_inner(
                {**inner, "is_normal": True} if "is_normal" in core else inner
            )
            updates = metadata.get("pydantic_js_updates", {})
            metadata["pydantic_js_updates"] = {
                k: updates[k] for k in updates.keys() - _LATE_KEYWORDS
            }
        elif (described := self._parsed_by_function(core.get("lax_schema", core))) is None:
            return core
        metadata.pop("pydantic_js_functions", None)
        reference = {"ref": core["ref"]} if "ref" in core else {}
        return {"type": "any", "described": described, "metadata": metadata, **reference}

    def _parsed_by_function(self, core: Core) -> Any:
        """The description of a type that one of Pydantic's own Python functions validates."""
        name = own_function(core)
        owner: Any = getattr(function_of(core), "__self__", None)
        for start, cause in _REFUSALS.items():
            if name.startswith(start):
                return refused(cause)
        if name.startswith("EmailStr."):
            return texts.email(None, "limits" in core or "is_normal" in core)
        if name.startswith("NameEmail."):
            # Only newer releases take a dot in a name without quotes.
            return texts.email("." if pretty_email_regex.fullmatch("J. Doe <a>") else "", False)
        if name.startswith("ByteSize."):
            return any_of(
                {"type": "integer", "minimum": 0}, texts.byte_size(list(owner.byte_sizes))
            )
        if name.startswith("Encoded") and owner.encoder in (Base64Encoder, Base64UrlEncoder):
            is_url_safe, is_text = owner.encoder is Base64UrlEncoder, name.startswith("EncodedStr")
            encoded = texts.encoded(is_url_safe, is_text, core.get("limits", {}))
            return {"allOf": [encoded, self.generate_inner(core["schema"])]}
        if name == "ip_v6_address_validator":
            return spelt("ipv6", networks.ipv6_address)
        return None

    def _within_limits(self, described: Json, core: Core) -> Json:
        limits = core.get("limits")
        if not limits or own_function(core).startswith("Encoded"):
            return described
        kind = "str" if limits.keys().isdisjoint([*BOUNDS, "multiple_of"]) else "float"
        return {"allOf": [described, self.generate_inner({"type": kind, **limits})]}

    def definitions_schema(self, schema: Any) -> Json:
        self._cores.update({each["ref"]: each for each in schema["definitions"]})
        return super().definitions_schema(schema)

    def any_schema(self, schema: Any) -> Json:
        return dict(schema.get("described", {}))

    def chain_schema(self, schema: Any) -> Json:
        is_hashable = getattr(schema["steps"][-1].get("cls"), "__name__", "") == "Hashable"
        return dict(_SCALARS) if is_hashable else super().chain_schema(schema)

    def is_subclass_schema(self, schema: Any) -> Json:
        return self.handle_invalid_for_json_schema(schema, "a class, which JSON cannot hold")

    def str_schema(self, schema: Any) -> Json:
        return texts.text(schema, self._configs[-1])

    def bytes_schema(self, schema: Any) -> Json:
        return texts.binary(schema, self._configs[-1])

    def url_schema(self, schema: Any) -> Json:
        return texts.url(schema, self._configs[-1])

    def uuid_schema(self, schema: Any) -> Json:
        described = {"type": "string", "format": f"uuid{schema.get('version') or ''}"}
        return {**described, "pattern": "^[^A-F]*$"} if "is_normal" in schema else described

    def json_schema(self, schema: Any) -> Json:
        resolve: Callable[[Any], Json | None] = self.get_schema_from_definitions
        return embedded(self.generate_inner(schema.get("schema") or _ANY), resolve)

    def float_schema(self, schema: Any) -> Json:
        # Pydantic makes a float of a bound, which may be given as any kind of number.
        keys = [key for key in (*BOUNDS, "multiple_of") if schema.get(key) is not None]
        schema = schema | {key: float(schema[key]) for key in keys}
        return numbers.limit_float(super().float_schema(schema), schema)

    def decimal_schema(self, schema: Any) -> Json:
        return numbers.decimal(schema)

    def fraction_schema(self, schema: Any) -> Json:
        return numbers.fraction(schema)

    def complex_schema(self, schema: Any) -> Json:
        return numbers.complex_number(schema)

    def date_schema(self, schema: Any) -> Json:
        return times.moment(_with_typed_bounds(schema))

    def timedelta_schema(self, schema: Any) -> Json:
        return times.duration(_with_typed_bounds(schema))

    def literal_schema(self, schema: Any) -> Json:
        return self._listed(schema, is_key=False)

    def _listed(self, core: Core, is_key: bool) -> Json:
        """Pydantic dumps values that it cannot read back, such as a date in an enum. So ask it."""
        values = list(core.get("expected") or core["members"])
        if (
            isinstance(values[0], enum.Flag)
            and core["type"] == "enum"
            and len(values) <= _MAX_FLAGS
        ):
            subsets = [each for n in range(len(values) + 1) for each in combinations(values, n)]
            values = list(dict.fromkeys(reduce(or_, each, core["cls"](0)) for each in subsets))
        values = TypeAdapter(list).dump_python(values, mode="json")
        if is_key:
            values = [each if isinstance(each, str) else json.dumps(each) for each in values]
        bare = {key: core[key] for key in core.keys() - {"limits", "is_normal", "ref"}}
        adapter = _adapter({"type": "dict", "keys_schema": bare} if is_key else bare)
        taken = [each for each in values if _takes(adapter, {each: 0} if is_key else each)]
        if len(taken) == len(values):
            return {"enum": taken}
        lost = next(each for each in values if each not in taken)
        loss = f"Pydantic does not read {lost!r} from JSON as this {'key' if is_key else 'type'}"
        return noted({"enum": taken}, "enum", loss) if taken else refused(loss)

    def tuple_schema(self, schema: Any) -> Json:
        if schema.get("variadic_item_index") not in (None, len(schema["items_schema"]) - 1):
            raise Unenforceable("the tuple has items after those that repeat")
        # Pydantic lets these replace the tuple's own length.
        bare: Any = {key: schema[key] for key in schema.keys() - {"min_length", "max_length"}}
        described = super().tuple_schema(bare)
        described["minItems"] = max(described.get("minItems", 0), schema.get("min_length", 0))
        if "max_length" in schema:
            most = schema["max_length"]
            described["maxItems"] = min(described.get("maxItems", most), most)
        return described

    def set_schema(self, schema: Any) -> Json:
        items = schema.get("items_schema", _ANY)
        is_counted = schema.get("min_length", 0) > 1
        if items["type"] == "any" and not is_counted:
            items = {**_ANY, "described": _SCALARS}
        else:
            members.check_hashable(items, self._cores, set())
        items = members.distinct(items, self._cores) if is_counted else items
        listed: Any = {**schema, "items_schema": items}
        described = self.list_schema(listed)
        # Unique arrays and objects are narrowed, and Pydantic only drops a repeated one.
        return {**described, "uniqueItems": not members.holds_containers(items, self._cores)}

    def dict_schema(self, schema: Any) -> Json:
        default = {"type": "int"} if schema["type"] == "counter" else _ANY
        values = self.generate_inner(schema.get("values_schema", default))
        described = {"type": "object", "additionalProperties": values or True}
        keys = schema.get("keys_schema", _ANY)
        if schema.get("min_length", 0) > 1 and keys["type"] != "any":
            keys = members.distinct(keys, self._cores, are_keys=True)
        if (names := self._keys(keys)) not in ({}, {"type": "string"}):
            described["propertyNames"] = names
        self.update_with_validations(described, schema, self.ValidationsMapping.object)
        return described

    def _keys(self, core: Core) -> Json:
        """A key is a string, from which Pydantic reads a number or a boolean too."""
        return any_of(*map(self._key, members.alternatives(core, self._cores)))

    def _key(self, core: Core) -> Json:
        kind = core["type"]
        if late := late_limits(core):
            return self._keys(limited(*late, self._cores))
        if kind in FUNCTIONS and not own_function(core):
            return self._keys(core["schema"])
        if kind in ("int", "float"):
            return numbers.numeric_key(core)
        if kind == "bool":
            return {"enum": ["true", "false"]}
        if kind in ("enum", "literal"):
            return self._within_limits(self._listed(core, is_key=True), core)
        if kind == "none" or members.holds_containers(core, self._cores):
            raise Unenforceable(f"Pydantic reads no {kind} from a key")
        return self.generate_inner(core)

    def tagged_union_schema(self, schema: Any) -> Json:
        described = super().tagged_union_schema(schema)
        # The tag picks one member, whether or not another would take the value too.
        described["anyOf"] = described.pop("oneOf")
        # Pydantic needs the tag, even where the member has a default for it.
        if discriminator := described.pop("discriminator", None):
            described["required"] = [discriminator["propertyName"]]
        return described

    def model_fields_schema(self, schema: Any) -> Json:
        described = self._fields(super().model_fields_schema, schema)
        if keys := schema.get("extras_keys_schema"):
            declared = {"enum": list(described["properties"])}
            described["propertyNames"] = any_of(declared, self._keys(keys))
        return described

    def typed_dict_schema(self, schema: Any) -> Json:
        return self._fields(super().typed_dict_schema, schema)

    def dataclass_args_schema(self, schema: Any) -> Json:
        if self._configs[-1].get("extra_fields_behavior") == "forbid":
            schema = {
                **schema,
                "fields": [f for f in schema["fields"] if f.get("init") is not False],
            }
        return self._fields(super().dataclass_args_schema, schema)

    def _fields(self, describe: Callable[[Any], Json], core: Core) -> Json:
        is_listed = isinstance(core["fields"], list)
        fields = named_fields(core)
        bare = {
            name: {key: value for key, value in field.items() if key != "validation_alias"}
            for name, field in fields.items()
        }
        described = describe({**core, "fields": list(bare.values()) if is_listed else bare})
        return {**place_fields(described, fields, self._configs[-1]), CLASS_MARK: True}

    enum_schema = literal_schema
    multi_host_url_schema = url_schema
    time_schema = datetime_schema = date_schema
    frozenset_schema = set_schema
    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema


def _with_typed_bounds(core: Core) -> Core:
    """Pydantic reads a bound as it reads a value, so it may be 0 or "2020-01-01"."""
    keys = [key for key in (*BOUNDS, "multiple_of") if core.get(key) is not None]
    return core | {key: _adapter({"type": core["type"]}).validate_python(core[key]) for key in keys}


def _adapter(core: Any) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[Any, GetPydanticSchema(lambda *_: core)])


def _takes(adapter: TypeAdapter[Any], value: object) -> bool:
    try:
        adapter.validate_json(json.dumps(value))
    except ValidationError:
        return False
    return True
