"""A user's own TFXIO, written for tfx-bsl's abstract methods."""

import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl


class Database(tl.TFXIO):
    def __init__(self, names):
        self._names, self._source, self.telemetry_descriptors = names, "rows.db", ["own"]

    def ArrowSchema(self):
        return pa.schema((name, pa.large_list(pa.int64())) for name in self._names)

    def TensorRepresentations(self):
        return {
            name: schema_pb2.TensorRepresentation(varlen_sparse_tensor={"column_name": name})
            for name in self._names
        }

    def _ProjectImpl(self, tensor_names):
        return self if tensor_names == self._names else Database(tensor_names)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_a_projection_has_an_adapter_that_knows_the_original_specs(names):
    whole = Database(["a", "b"])
    adapter = whole.Project(names).Project(names).TensorAdapter()
    assert list(adapter.TypeSpecs()) == names
    assert adapter.OriginalTypeSpecs() == whole.TensorAdapter().TypeSpecs()
    assert whole.telemetry_descriptors == ["own"]


def test_a_loader_says_what_it_needs():
    with pytest.raises(tl.Error, match=r"not Database.*open_dataset"):
        tl.Loader(Database(["a"]), 2)
    with pytest.raises(NotImplementedError, match="write_batches"):
        tl.Loader(tl.TFXIO(), 2)
