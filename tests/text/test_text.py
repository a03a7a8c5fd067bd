import html
import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite import datasets as tfds
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.text import TextDataset, Vocabulary
from tfxio_lite.text.held_out import warn_if_held_out

SENTENCES = [" ".join(["word"] * (row * 7 % 23)) for row in range(100)]


def labelled(sentences):
    return pa.table({"sentence": sentences, "label": range(len(sentences))})


def token_lists(dataset):
    (batch,) = tl.Loader(dataset.source, len(dataset), framework="numpy")
    return [dataset.vocabulary.decode(row) for row in batch["token_ids"].to_list()]


def test_ids_go_by_frequency_after_the_markers():
    sequences = [["b", "c", "<unk>"], np.array([b"a", b"c"]), tf.constant(["c", "b", "a", "rare"])]
    vocabulary = Vocabulary(tokenized_sequences=sequences, min_freq=2)
    assert list(vocabulary) == [b"<pad>", b"<unk>", b"<s>", b"</s>", b"c", b"a", b"b"]
    assert vocabulary == Vocabulary(reversed(sequences), min_freq=2)
    assert vocabulary.encode(["a", b"rare"]).tolist() == [5, vocabulary.unk_id]
    assert "a" in vocabulary and "rare" not in vocabulary
    with pytest.raises(IndexError, match="-1 is not an id"):
        vocabulary.decode([-1])
    with pytest.raises(ValueError, match="Split it into tokens"):
        Vocabulary(["a whole sentence"])


def test_arrow_tokens_are_encoded_in_any_form_and_must_be_strings():
    vocabulary = Vocabulary([["a"]])
    for tokens in (pa.chunked_array([["a"], ["b"]]), pa.array(["a", "b"]).dictionary_encode()):
        assert vocabulary.encode(tokens).tolist() == [4, vocabulary.unk_id]
    assert vocabulary.encode(pa.array(["a", None])).tolist() == [4, vocabulary.unk_id]
    for tokens in (["a", None], [1], pa.array([1])):
        with pytest.raises(tl.errors.ArgumentError, match="A token is bytes or valid text"):
            vocabulary.encode(tokens)


def test_a_failed_save_leaves_the_earlier_file_on_any_filesystem(monkeypatch):
    filesystem = pa.fs._MockFileSystem()
    earlier = Vocabulary([["a"]])
    earlier.save("folder/vocab.json", filesystem=filesystem)
    write_bytes = Location.write_bytes

    def write_half(location, data):
        write_bytes(location, data[: len(data) // 2])
        raise tl.errors.StorageError("The disk is full.")

    monkeypatch.setattr(Location, "write_bytes", write_half)
    with pytest.raises(OSError, match="disk is full"):
        Vocabulary([["b"]]).save("folder/vocab.json", filesystem=filesystem)
    assert Vocabulary.load("folder/vocab.json", filesystem=filesystem) == earlier
    assert len(filesystem.get_file_info(pa.fs.FileSelector("folder"))) == 1


def test_any_token_survives_saving(tmp_path):
    vocabulary = Vocabulary([[b"\xff", b"a\0", "two\nlines", "née", ""]])
    vocabulary.save(tmp_path / "new" / "vocab.json")
    assert Vocabulary.load(tmp_path / "new" / "vocab.json") == vocabulary
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["vocab.json"]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda text: text[:-9], "not a vocabulary"),
        (lambda text: text.replace("cat", "cot"), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "Upgrade"),
    ],
)
def test_a_damaged_vocabulary_is_named(tmp_path, damage, message):
    Vocabulary([["cat"]]).save(path := tmp_path / "vocab.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(tl.Error, match=f"vocab.json.*{message}"):
        Vocabulary.load(path)


@settings(max_examples=50)
@given(st.lists(st.text("ab\0é \t\n\r\x1c\x85\xa0\u2003\u200b\u3000"), min_size=1, max_size=5))
def test_splitting_agrees_with_python(sentences):
    expected = [[b"<s>", *map(str.encode, text.split()), b"</s>"] for text in sentences]
    assert token_lists(TextDataset(labelled(sentences))) == expected


@pytest.mark.parametrize(
    "option",
    [
        {"tokenizer": lambda text: text.split(",")},
        {"batch_tokenizer": lambda texts: pc.split_pattern(texts, ",")},
    ],
)
def test_the_tokenizer_can_be_replaced(option):
    dataset = TextDataset(labelled(["a b,c"]), add_markers=False, **option)
    assert token_lists(dataset) == [[b"a b", b"c"]]


@pytest.mark.parametrize("option", [{"tokenizer": str.upper}, {"batch_tokenizer": pc.utf8_upper}])
def test_a_tokenizer_that_gives_no_lists_is_refused(option):
    with pytest.raises(tl.Error, match="list of strings"):
        TextDataset(labelled(["a b"]), **option)


def test_batches_from_stored_shards_and_a_saved_vocabulary(tmp_path):
    examples = [{"text": "a b", "y": 1}, {"text": "", "y": 0}, {"text": "a", "y": 1}]
    tl.write_examples(tmp_path / "data", examples)
    Vocabulary([["a"]]).save(tmp_path / "vocab.json")
    dataset = TextDataset(tmp_path / "data", tmp_path / "vocab.json", "text", "y")
    first, last = dataset.get_batches(2).as_numpy_iterator()
    assert {name: value.tolist() for name, value in first.items()} == {
        "token_ids": [[2, 4, 1, 3], [2, 3, 0, 0]],
        "length": [4, 2],
        "label": [1, 0],
    }
    assert last["token_ids"].shape == (1, 3)
    assert [b["token_ids"].shape[1] for b in dataset.get_batches(2, fixed_pad_length=9)] == [9, 9]


@pytest.mark.parametrize("shuffle", [False, True])
def test_bucketed_batches(shuffle):
    dataset = TextDataset(labelled(SENTENCES))
    batches = dataset.get_bucketed_batches(10, 4, 24, shuffle=shuffle, shuffle_seed=0)
    labels = []
    for batch in batches.as_numpy_iterator():
        width = batch["token_ids"].shape[1]
        assert batch["length"].shape == batch["label"].shape == (10,)
        assert width % 4 == 0 and width - 4 < batch["length"].max() <= width
        assert batch["length"].min() > width - 8
        assert batch["length"].tolist() == [row * 7 % 23 + 2 for row in batch["label"]]
        labels += batch["label"].tolist()
    assert sorted(labels) == list(range(100))


def test_long_sentences_are_an_error_unless_dropped_or_truncated():
    dataset = TextDataset(labelled(SENTENCES))
    long_rows = sum(row * 7 % 23 + 2 > 20 for row in range(100))
    with pytest.raises(tf.errors.OpError, match="row 3: its length is 23"):
        list(dataset.get_batches(10, fixed_pad_length=20))
    batches = dataset.get_bucketed_batches(1000, 4, 20, overflow="drop")
    assert len(next(iter(batches))["label"]) == 100 - long_rows == 100 - dataset.loader.dropped_rows
    dataset.get_batches(10, fixed_pad_length=20, overflow="truncate")
    assert dataset.loader.truncated_rows == long_rows


@pytest.mark.parametrize(
    "sentences, message",
    [(["a", None], "row 1: it is null"), ([b"a", b"\xff"], "row 1: it is not UTF-8")],
)
def test_a_bad_sentence_is_named(sentences, message):
    with pytest.raises(ValueError, match=f"tensor 'sentence', {message}"):
        TextDataset(labelled(sentences))


def test_wrong_keys_are_refused():
    with pytest.raises(ValueError, match=r"text_key.*Did you mean 'sentence'"):
        TextDataset(labelled(["a"]), text_key="sentences")
    with pytest.raises(ValueError, match="needs strings"):
        TextDataset(labelled(["a"]), text_key="label")


@pytest.mark.parametrize("sequence", [None, 3, [["nested"]]])
def test_what_is_no_list_of_tokens_is_refused(sequence):
    with pytest.raises(tl.Error, match="Sequence 1"):
        Vocabulary([["a"], sequence])


def test_encode_takes_a_tensor_but_not_one_string():
    vocabulary = Vocabulary([["a"]])
    assert vocabulary.encode(tf.constant(["a", "b"])).tolist() == [4, vocabulary.unk_id]
    with pytest.raises(tl.Error, match="Split it into tokens"):
        vocabulary.encode("a a")


def test_an_empty_csv_cell_is_a_sentence_once_it_has_a_default(tmp_path):
    path = tmp_path / "reviews.csv"
    path.write_text("sentence,label\na  film,1\n,0\n")
    with pytest.raises(ValueError, match=r"reviews.csv, tensor 'sentence', row 1.*defaults="):
        TextDataset(path)
    dataset = TextDataset(tl.open_dataset(path, defaults={"sentence": ""}), add_markers=False)
    assert token_lists(dataset) == [[b"a", b"film"], []]
    with pytest.raises(ValueError, match="bucket_size must be"):
        dataset.get_bucketed_batches(2, 0, 9)


def id_lists(dataset):
    return pa.table(dataset.source)["token_ids"].to_pylist()


@pytest.mark.filterwarnings("error")
def test_a_marker_that_a_sentence_spells_out_is_no_control_id():
    dataset = TextDataset(labelled(["a <s> b </s> a", "", "<pad> <s> <s>"]))
    assert list(dataset.vocabulary)[4:] == [b"a", b"b"]
    assert id_lists(dataset) == [[2, 4, 1, 5, 1, 4, 3], [2, 3], [2, 1, 1, 1, 3]]
    assert dataset.vocabulary["<s>"] == dataset.vocabulary.bos_id


def test_markers_that_a_tokenizer_adds_stay_markers():
    def marked(sentences):
        tokenizer = lambda text: ["<s>", *text.lower().split(), "</s>", "<pad>"]  # noqa: E731
        return id_lists(TextDataset(labelled(sentences), tokenizer=tokenizer, add_markers=False))

    with warnings.catch_warnings(action="error"):
        assert marked(["a", ""]) == [[2, 4, 3, 0], [2, 3, 0]]
    with pytest.warns(UserWarning, match="add_markers=True"):
        assert marked(["a", "<S> a </s> <pad>"]) == [[2, 4, 3, 0], [2, 1, 4, 1, 1, 3, 0]]


@pytest.mark.filterwarnings("error")
def test_markers_at_the_ends_stay_whatever_the_text_holds():
    def ids(sentence, **options):
        return id_lists(TextDataset(labelled([sentence]), **options))[0]

    own = {"tokenizer": lambda text: ["<s>", *text.split(), "</s>"], "add_markers": False}
    assert ids("was<s>5</s>now", **own) == [2, 4, 3]
    assert ids("a <S> a", **own) == [2, 4, 5, 4, 3]
    assert ids("<s> a b </s>", add_markers=False) == [2, 4, 5, 3]
    assert ids("a &lt;s&gt;", tokenizer=lambda text: html.unescape(text).split()) == [2, 4, 1, 3]
    assert ids("a. a", tokenizer=lambda t: t.replace(".", " </s>").split()) == [2, 4, 3, 4, 3]


def test_the_usual_layouts_of_held_out_data_are_known():
    for path in ("test/data.csv", "test/part-*", "test_data/", "x/test_set", "testset.csv"):
        with pytest.warns(UserWarning, match="vocab_path"):
            warn_if_held_out(path)
    with warnings.catch_warnings(action="error"):
        for path in ("training_val.csv", "test/train.csv", "dev/a.csv", "test_run/a.csv"):
            warn_if_held_out(path)


@pytest.mark.parametrize("name", ["test.parquet", "sst_dev.parquet", "validation", "split=test"])
def test_held_out_files_need_the_training_vocabulary(tmp_path, name):
    def saved(name, sentence):
        (path := tmp_path / "dev" / name).parent.mkdir(exist_ok=True)
        if path.suffix:
            pq.write_table(labelled([sentence]), path)
        else:
            tl.write_batches(path, labelled([sentence]))
        return path

    held_out = saved(name, "b")
    with pytest.warns(UserWarning, match="vocab_path"):
        TextDataset(held_out)
    with warnings.catch_warnings(action="error"):
        for other in ("latest.parquet", "test_run", "train_val.parquet"):
            train = TextDataset(saved(other, "a a b"))
        assert id_lists(TextDataset(held_out, train.vocabulary)) == [[2, 5, 3]]


class Remarks(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features={"sentence": tfds.features.Text()})

    def _split_generators(self, dl_manager):
        return {name: self._generate_examples() for name in ("train", "test")}

    def _generate_examples(self):
        yield from enumerate([{"sentence": "a"}] * 10)


def test_a_held_out_split_needs_the_training_vocabulary(tmp_path):
    options = {"label_key": None, "data_dir": tmp_path}
    for split in ("test", tfds.Split.TEST, "test[:5]", "train[80%:]", "train[-2:]"):
        with pytest.warns(UserWarning, match="vocab_path"):
            TextDataset("remarks", split=split, **options)
    with pytest.warns(UserWarning, match="vocab_path"):
        TextDataset(Remarks(data_dir=tmp_path).as_source("test"), label_key=None)
    with warnings.catch_warnings(action="error"):
        for split in ("train", "train[:80%]", "train[10%:]", "train+test", "all"):
            train = TextDataset("remarks", split=split, **options)
        TextDataset("remarks", train.vocabulary, split="test", **options)
