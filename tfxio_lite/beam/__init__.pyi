from .csv import CSVToRecordBatch as CSVToRecordBatch
from .examples import ExamplesToRecordBatches as ExamplesToRecordBatches
from .sink import WriteDataset as WriteDataset
from .statistics import GenerateStatistics as GenerateStatistics
from .statistics import StatisticsCombineFn as StatisticsCombineFn
from .tensors import ToTensors as ToTensors
