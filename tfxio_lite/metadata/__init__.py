"""TFMD Schemas, TensorRepresentations and `tf.io` feature specs, and how each maps to the others.

Names load on first use, so importing the package loads neither the protos nor TensorFlow.
"""

import importlib
from typing import Any

_MODULES = {
    "schema_tools": [
        "GetSourceColumnsFromTensorRepresentation",
        "GetSourceValueColumnFromTensorRepresentation",
        "GetTensorRepresentationsFromSchema",
        "InferTensorRepresentationsFromMixedSchema",
        "InferTensorRepresentationsFromSchema",
        "ProjectTensorRepresentationsInSchema",
        "SetTensorRepresentationsInSchema",
        "ValidateTensorRepresentationsInSchema",
    ],
    "feature_specs": [
        "CreateTfExampleParserConfig",
        "CreateTfSequenceExampleParserConfig",
        "feature_spec_from_schema",
        "schema_from_feature_spec",
    ],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
