"""Choose a backend by name, or by a value's type without importing any framework.

A backend is a module with `wrap(value)`, and `unwrap(value)`, which returns a neutral value that
the caller cannot change afterwards.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from tfxio_lite.errors import ArgumentError, import_optional, unknown_name
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.values import RaggedArray, SparseArray, Value

_PACKAGES = {"tf": "tensorflow", "numpy": "numpy", "torch": "torch", "jax": "jax"}
_TENSOR_CLASSES = {
    "tf": ("Tensor", "RaggedTensor", "SparseTensor", "Variable"),
    "torch": ("Tensor",),
    "jax": ("Array",),
}


@functools.cache
def backend(framework: str) -> ModuleType:
    if framework not in _PACKAGES:
        raise unknown_name("framework", framework, [*_PACKAGES, "arrow"])
    package = _PACKAGES[framework]
    import_optional(package, package)
    return importlib.import_module(f"tfxio_lite.backends.{package}_backend")


_FRAMEWORK_OF_TYPE: dict[type, str] = {}


def framework_of(value: object) -> str:
    """Return the framework whose tensor this is; anything else counts as NumPy."""
    found = _FRAMEWORK_OF_TYPE.get(type(value))
    if found is not None:
        return found
    if isinstance(value, (RaggedArray, SparseArray)):
        return framework_of(value.values)
    found = "numpy"
    for framework, names in _TENSOR_CLASSES.items():
        module = sys.modules.get(_PACKAGES[framework])
        if isinstance(value, tuple(getattr(module, name, ()) for name in names)):
            found = framework
    _FRAMEWORK_OF_TYPE[type(value)] = found
    return found


_UNWRAP_OF_TYPE: dict[type, Callable[[object], Value]] = {}


def unwrap(value: object) -> Value:
    """Return any framework's dense, ragged or sparse value as a neutral one."""
    function = _UNWRAP_OF_TYPE.get(type(value))
    if function is None:
        framework = framework_of(value)
        if framework == "numpy" or isinstance(value, (RaggedArray, SparseArray)):
            function = functools.partial(backend("numpy").unwrap, unwrap_part=unwrap)
        else:
            function = backend(framework).unwrap
        _UNWRAP_OF_TYPE[type(value)] = function
    return function(value)


def neutral_spec(spec: object) -> Spec:
    """Return one of our specs, or a `tf.TypeSpec`, as ours. Ragged rank 0 is dense."""
    if not isinstance(spec, Spec):
        tf = sys.modules.get("tensorflow")
        if tf is not None and isinstance(spec, tf.TensorSpec):
            spec = DenseSpec(spec.shape, spec.dtype)
        elif tf is not None and isinstance(spec, tf.SparseTensorSpec):
            spec = SparseSpec(spec.shape, spec.dtype)
        elif tf is not None and isinstance(spec, tf.RaggedTensorSpec):
            spec = RaggedSpec(spec.shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
        else:
            raise ArgumentError(
                f"{spec!r:.80} is not a spec. Use tf.TensorSpec, tf.SparseTensorSpec or "
                "tf.RaggedTensorSpec, or tl.DenseSpec, tl.SparseSpec or tl.RaggedSpec."
            )
    if isinstance(spec, RaggedSpec) and not spec.ragged_rank:
        return DenseSpec(spec.shape, spec.dtype)
    return spec
