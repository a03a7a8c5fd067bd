from .csv.decoder import ColumnType as ColumnType
from .csv.decoder import GetArrowSchema as GetArrowSchema
from .graph_decoder import TFGraphRecordDecoder as TFGraphRecordDecoder
from .graph_decoder import load_decoder as load_decoder
from .graph_decoder import save_decoder as save_decoder
from .tf_example.decoders import ExamplesToRecordBatchDecoder as ExamplesToRecordBatchDecoder
from .tf_example.decoders import (
    SequenceExamplesToRecordBatchDecoder as SequenceExamplesToRecordBatchDecoder,
)
from .tf_example.encoder import RecordBatchToExamplesEncoder as RecordBatchToExamplesEncoder
