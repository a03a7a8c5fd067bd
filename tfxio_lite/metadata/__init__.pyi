from .feature_specs import CreateTfExampleParserConfig as CreateTfExampleParserConfig
from .feature_specs import (
    CreateTfSequenceExampleParserConfig as CreateTfSequenceExampleParserConfig,
)
from .feature_specs import feature_spec_from_schema as feature_spec_from_schema
from .feature_specs import schema_from_feature_spec as schema_from_feature_spec
from .schema_tools import (
    GetSourceColumnsFromTensorRepresentation as GetSourceColumnsFromTensorRepresentation,
)
from .schema_tools import (
    GetSourceValueColumnFromTensorRepresentation as GetSourceValueColumnFromTensorRepresentation,
)
from .schema_tools import GetTensorRepresentationsFromSchema as GetTensorRepresentationsFromSchema
from .schema_tools import (
    InferTensorRepresentationsFromMixedSchema as InferTensorRepresentationsFromMixedSchema,
)
from .schema_tools import (
    InferTensorRepresentationsFromSchema as InferTensorRepresentationsFromSchema,
)
from .schema_tools import (
    ProjectTensorRepresentationsInSchema as ProjectTensorRepresentationsInSchema,
)
from .schema_tools import SetTensorRepresentationsInSchema as SetTensorRepresentationsInSchema
from .schema_tools import (
    ValidateTensorRepresentationsInSchema as ValidateTensorRepresentationsInSchema,
)
