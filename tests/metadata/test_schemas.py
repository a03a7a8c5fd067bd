"""TFMD Schemas and their representations, alone and against tfx-bsl."""

import inspect

import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.conversion.shortcuts import VARLEN, dense, ragged, representation, sparse
from tfxio_lite import metadata

ALWAYS = "presence { min_fraction: 1 }"
PARTS = "feature { name: 'i' type: INT %s } feature { name: 'x' type: FLOAT }"
SIZED = PARTS % "int_domain { min: 0 max: 9 }"
SPARSE = "sparse_feature { name: 's' index_feature { name: 'i' } value_feature { name: 'x' } %s }"
STRUCT = """feature { name: 'seq' type: STRUCT struct_domain {
    feature { name: 'x' type: BYTES } feature { name: 'n' type: INT } %s } }"""


def group(name="", **texts):
    entries = " ".join(
        f"tensor_representation {{ key: '{key}' value {{ {text} }} }}"
        for key, text in texts.items()
    )
    return f"tensor_representation_group {{ key: '{name}' value {{ {entries} }} }}"


def parse(text):
    return text_format.Parse(text, schema_pb2.Schema())


SCHEMAS = [
    "",
    "feature { name: 'x' type: INT }",
    "feature { name: 'x' type: INT } represent_variable_length_as_ragged: true",
    f"feature {{ name: 'x' type: BYTES shape {{}} {ALWAYS} }}",
    f"feature {{ name: 'x' type: FLOAT shape {{ dim {{ size: 2 name: 'd' }} }} {ALWAYS} }}",
    "feature { name: 'x' type: INT shape {} }",
    "feature { name: 'x' type: INT deprecated: true }",
    *(f"feature {{ name: 'x' lifecycle_stage: {n} }}" for n in schema_pb2.LifecycleStage.values()),
    *(SIZED + SPARSE % option for option in ("", "is_sorted: true", "lifecycle_stage: PLANNED")),
    *(
        PARTS % domain + SPARSE % ""
        for domain in ("", "int_domain {min:1 max:2}", "int_domain {min:0}", "int_domain {max:2}")
    ),
    SPARSE % "",
    SIZED + SPARSE % "" + (SPARSE % "").replace("'s'", "'again'"),
    STRUCT % "feature { name: 'old' type: INT deprecated: true }",
    STRUCT % "" + SIZED + group(a=ragged("n", path=["seq", "x"]), b=sparse(i=10)),
    STRUCT % "" + group(a=ragged(2, path=["seq", "x"], splits="INT32")),
    SIZED + group(t=ragged("i", 2)),
    SIZED + group(i=VARLEN),
    SIZED + group(t=dense(2, 2, default="float_value: 0.5")),
    SIZED + group(t=dense(default="int_value: 1")),
    SIZED + group(t=ragged("missing")),
    SIZED + SPARSE % "" + group(t=VARLEN),
    SIZED + group("other", t=VARLEN),
    SIZED + group(),
]


@pytest.fixture(scope="module")
def theirs():
    module = "tfx_bsl.tfxio.tensor_representation_util"
    return pytest.importorskip(module, reason="tfx-bsl is not installed")


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return ValueError


def test_every_public_function_has_the_same_signature(theirs):
    def signature(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    public = {k: v for k, v in inspect.getmembers(theirs, inspect.isfunction) if k[0] != "_"}
    assert len(public) == 10
    for name, function in public.items():
        assert signature(getattr(metadata, name)) == signature(function), name


@pytest.mark.parametrize("text", SCHEMAS, ids=range(len(SCHEMAS)))
def test_schemas_agree_with_tfx_bsl(theirs, text):
    schema = parse(text)

    def agreed(name, *arguments):
        result = outcome(getattr(metadata, name), *arguments)
        assert result == outcome(getattr(theirs, name), *arguments), name
        return result

    agreed("InferTensorRepresentationsFromSchema", schema)
    agreed("CreateTfSequenceExampleParserConfig", schema)
    agreed("ProjectTensorRepresentationsInSchema", schema, ["unknown"])
    for name in ("", "other"):
        agreed("GetTensorRepresentationsFromSchema", schema, name)
        agreed("ValidateTensorRepresentationsInSchema", schema, name)
    mixed = agreed("InferTensorRepresentationsFromMixedSchema", schema)
    for name, tensor in {} if mixed is ValueError else mixed.items():
        for feature_type in schema_pb2.FeatureType.values():
            agreed("CreateTfExampleParserConfig", tensor, feature_type)
        ours, expected = (
            [
                module.GetSourceValueColumnFromTensorRepresentation(tensor).steps(),
                *(path.steps() for path in module.GetSourceColumnsFromTensorRepresentation(tensor)),
            ]
            for module in (metadata, theirs)
        )
        assert ours == expected
        if len(ours[0]) == 1:  # tfx-bsl cannot project into a struct.
            agreed("ProjectTensorRepresentationsInSchema", schema, [name])
    assert schema == parse(text)


def test_inference_of_each_kind():
    nested = "feature { name: 'in' type: STRUCT struct_domain { feature { name: 'a' type: INT } } }"
    schema = parse(SIZED + SPARSE % "" + STRUCT % nested)
    assert metadata.InferTensorRepresentationsFromSchema(schema) == {
        "s": representation(sparse(i=10)),
        **{
            ".".join(path): schema_pb2.TensorRepresentation(
                ragged_tensor={"feature_path": {"step": path}}
            )
            for path in (["seq", "x"], ["seq", "n"], ["seq", "in", "a"])
        },
    }


def test_setting_a_group_replaces_it_even_with_its_own_entries():
    schema = parse(SIZED + group(kept=VARLEN, dropped=ragged()) + group("other", t=VARLEN))
    kept = metadata.GetTensorRepresentationsFromSchema(schema)["kept"]
    metadata.SetTensorRepresentationsInSchema(schema, {"kept": kept})
    assert schema == parse(SIZED + group(kept=VARLEN) + group("other", t=VARLEN))
    metadata.SetTensorRepresentationsInSchema(schema, {}, "new")
    assert metadata.GetTensorRepresentationsFromSchema(schema, "new") == {}


def test_projection_keeps_only_the_struct_fields_in_use():
    tensor = ragged("n", path=["seq", "x"])
    schema = parse(STRUCT % "feature { name: 'z' type: INT }" + SIZED + group(a=tensor, b=VARLEN))
    projected = metadata.ProjectTensorRepresentationsInSchema(schema, ["a"])
    assert projected == parse(STRUCT % "" + group(a=tensor))
    metadata.ValidateTensorRepresentationsInSchema(projected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SIZED, "Unknown TensorRepresentation group"),
        (SIZED + group(t=VARLEN), r"uses the features \['i'\]"),
        (SIZED + group(t=sparse(j=1)), r"for tensor 't'\) 'j'"),
    ],
)
def test_validation_says_what_is_wrong(text, message):
    with pytest.raises(tl.Error, match=message):
        metadata.ValidateTensorRepresentationsInSchema(parse(text))
