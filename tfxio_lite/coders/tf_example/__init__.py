"""tf.Examples and SequenceExamples, to and from Arrow."""
