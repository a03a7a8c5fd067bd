from .csv_decoder import ColumnType as ColumnType
from .csv_decoder import GetArrowSchema as GetArrowSchema
from .example_decoders import ExamplesToRecordBatchDecoder as ExamplesToRecordBatchDecoder
from .example_decoders import (
    SequenceExamplesToRecordBatchDecoder as SequenceExamplesToRecordBatchDecoder,
)
from .example_encoder import RecordBatchToExamplesEncoder as RecordBatchToExamplesEncoder
from .graph_decoder import TFGraphRecordDecoder as TFGraphRecordDecoder
from .graph_decoder import load_decoder as load_decoder
from .graph_decoder import save_decoder as save_decoder
