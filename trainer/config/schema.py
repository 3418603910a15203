"""The JSON Schema of a run file, with which editors complete keys and mark mistakes."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from layers.base import KINDS, Layer
from layers.declarations import ANY_LAYER, STACK_OPTIONS, layer_types
from layers.extensions import ExtensibleOptions
from layers.kinds.block.spec import LayerBlock
from layers.options import SWITCH_WORDS, Options
from layers.tasks.loss import Loss
from trainer.config.blocks import DEFINITION_KEYS
from trainer.config.data import AugmentConfig, DataConfig
from trainer.config.groups import GROUPS, list_packaged_options
from trainer.config.run import NetworkConfig, RunConfig

DIALECT = "http://json-schema.org/draft-07/schema#"
"""The newest version of JSON Schema that the common YAML editors support in full."""

EXTENSIBLE: tuple[type[ExtensibleOptions], ...] = (DataConfig, AugmentConfig, Loss)
INTERPOLATION = {"type": "string", "pattern": r"\$\{.+\}"}
HYDRA_KEYS = {
    "defaults": {
        "description": "Hydra's defaults list: other files, and options of config groups, to start from.",
        "type": "array",
        "items": {"type": ["string", "object"]},
    },
    "hydra": {"description": "Hydra's own settings, such as `run.dir`.", "type": "object"},
}


class _AsWritten(GenerateJsonSchema):
    """A JSON Schema generator that also accepts what a run file may hold, such as `${...}`, `yes` and `off`."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"enum": [True, False, *SWITCH_WORDS]}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        choices = schema["expected"]
        return {
            "enum": [*choices, *(int(each) for each in choices if isinstance(each, str) and each.isdecimal())]
        }

    def model_field_schema(self, schema: core_schema.ModelField) -> JsonSchemaValue:
        return _allow_also(super().model_field_schema(schema), INTERPOLATION)


def build_run_file_schema() -> JsonSchemaValue:
    """Build the schema, with all the layer kinds and settings that are registered now, including those of plug-ins."""
    kinds = KINDS.values()
    extensions = [each for section in EXTENSIBLE for each in section.extension_classes()]
    models: list[type[Options]] = [RunConfig, *kinds, *extensions]
    references, generated = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_AsWritten,
    )
    names = {model: reference["$ref"].rpartition("/")[2] for (model, _), reference in references.items()}
    definitions = _link_layers(generated["$defs"])
    for extension in extensions:
        section = definitions[extension.section.__name__]
        section["properties"] |= definitions.pop(names[extension])["properties"]
        section["additionalProperties"] = False
    for kind in kinds:
        definitions[names[kind]]["properties"]["type"] = {"enum": _list_type_names(kind)}
    definitions["layer"] = _describe_any_layer({kind: names[kind] for kind in kinds})
    definitions["known_layer"] = _describe_known_layer()
    blocks = definitions[NetworkConfig.__name__]["properties"]["blocks"]
    blocks["anyOf"] = [
        {
            "type": ["object", "null"],
            "additionalProperties": _describe_block_definition(definitions[names[LayerBlock]]),
        }
    ]

    root = definitions.pop(names[RunConfig])
    keys = root["properties"] | HYDRA_KEYS
    for group in GROUPS:
        keys[group] = _allow_also(keys.get(group, {"type": "null"}), *_describe_group_choice(group))
    return {
        "$schema": DIALECT,
        **root,
        "title": "stackfit run file",
        "properties": keys,
        # A schema cannot read the names of blocks, so any type passes where there may be some.
        "if": {"anyOf": [{"required": ["defaults"]}, {"properties": {"network": {"required": ["blocks"]}}}]},
        "else": {"properties": {"network": _describe_known_stacks()}},
        "definitions": definitions,
    }


def _allow_also(schema: JsonSchemaValue, *others: Mapping[str, Any]) -> JsonSchemaValue:
    """Widen `schema` to accept `others` too, keeping its description and default where editors look for them."""
    notes = {key: value for key, value in schema.items() if key in ("description", "default")}
    rule = {key: value for key, value in schema.items() if key not in notes}
    return {**notes, "anyOf": [*(rule["anyOf"] if rule.keys() == {"anyOf"} else [rule]), *others]}


def _describe_group_choice(group: str) -> list[JsonSchemaValue]:
    """The schemas for choosing a group's option. Packaged names are offered, but any name may be a user's file."""
    return [{"enum": sorted(list_packaged_options(group))}, {"type": "string"}]


def _list_type_names(kind: type[Layer]) -> list[str]:
    return [kind.type_name, *kind.shorthands()]


def _describe_any_layer(definition_names: Mapping[type[Layer], str]) -> JsonSchemaValue:
    """The schema of a layer. It branches on `type`, so that a mistake is reported against one kind and not all."""
    bare = [
        name
        for kind in definition_names
        for name, implied in {kind.type_name: {}, **kind.shorthands()}.items()
        if all(option in implied for option, field in kind.model_fields.items() if field.is_required())
    ]
    known = {"enum": list(layer_types())}
    mapping = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"anyOf": [known, {"type": "string"}]}},
        "allOf": [
            {
                "if": {"required": ["type"], "properties": {"type": {"enum": _list_type_names(kind)}}},
                "then": {"$ref": f"#/definitions/{name}"},
            }
            for kind, name in definition_names.items()
        ],
    }
    return {"anyOf": [{"enum": bare}, mapping, {"type": "string", "not": known}]}


def _describe_known_layer() -> JsonSchemaValue:
    """The schema of a layer whose `type`, like those of the layers inside it, is a registered kind and not a block."""
    known = {"anyOf": [{"enum": list(layer_types())}, INTERPOLATION]}
    inner = _describe_known_stacks()["properties"]
    return {"if": {"type": "string"}, "then": known, "else": {"properties": {"type": known, **inner}}}


def _describe_known_stacks() -> JsonSchemaValue:
    return {
        "properties": {option: {"items": {"$ref": "#/definitions/known_layer"}} for option in STACK_OPTIONS}
    }


def _describe_block_definition(block: JsonSchemaValue) -> JsonSchemaValue:
    """Derive the schema of an entry of `network.blocks` from that of a `block` layer."""
    params = {
        "description": "Each parameter's default. The layers read it as `${params.NAME}`.",
        "type": "object",
    }
    options = block["properties"] | {"params": params}
    return block | {"properties": {name: options[name] for name in DEFINITION_KEYS}}


def _link_layers(schema: Any) -> Any:
    """Replace each `ANY_LAYER` mark by a link to the layer schema, and allow references as the items of lists."""
    if schema == ANY_LAYER:
        return {"$ref": "#/definitions/layer"}
    if isinstance(schema, dict):
        linked = {key: _link_layers(value) for key, value in schema.items()}
        is_list = "items" in schema and "type" in schema
        return linked | {"items": _allow_also(linked["items"], INTERPOLATION)} if is_list else linked
    return [_link_layers(item) for item in schema] if isinstance(schema, list) else schema
