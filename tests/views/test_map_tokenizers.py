"""Hugging Face's tokenizers and chat templates, as they are."""

import pickle

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.loader.sources import source_with
from tests.tfxio.contract import in_order
from tfxio_lite.errors import ArgumentError

tokenizers = pytest.importorskip("tokenizers", reason="tokenizers is not installed")
transformers = pytest.importorskip("transformers", reason="transformers is not installed")

WORDS = ["?", "end", "user", "assistant", "the", "café", "is", "open", "shut"]
TEXTS = ["the café is open", "", "shut", "is the café shut or open"] * 40
TEMPLATE = "{% for turn in messages %}{{ turn.role }} {{ turn.content }} end {% endfor %}"


def new_tokenizer(words=WORDS, template=TEMPLATE):
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "?")
    rules = tokenizers.Tokenizer(model)
    rules.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=rules, eos_token="end", chat_template=template
    )


def tokenized(tokenizer):
    return source_with([100, 60], text=TEXTS).map(
        lambda row: tokenizer(row["text"], truncation=True, max_length=5),
        per_example=True,
        drop=["text", "id"],
    )


def test_a_tokenizer_also_after_pickling():
    tokenizer = new_tokenizer()
    source = pickle.loads(pickle.dumps(tokenized(tokenizer)))
    assert in_order(source).to_pydict() == dict(tokenizer(TEXTS, truncation=True, max_length=5))


def test_a_chat_template_gives_tokens_and_text():
    tokenizer = new_tokenizer()
    chats = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "open"}]
        for text in TEXTS
    ]
    source = tl.open_dataset(pa.table({"messages": chats}))
    direct = source.map(
        lambda row: tokenizer.apply_chat_template(row["messages"], return_dict=True),
        per_example=True,
    )
    texts = source.map(
        lambda row: {"text": tokenizer.apply_chat_template(row["messages"], tokenize=False)},
        per_example=True,
        drop=["messages"],
    )
    in_two_steps = texts.map(lambda row: tokenizer(row["text"]), per_example=True)
    expected = tokenizer.apply_chat_template(chats, return_dict=True)["input_ids"]
    assert in_order(direct)["input_ids"].to_pylist() == expected
    assert in_order(in_two_steps)["input_ids"].to_pylist() == expected


def test_a_state_knows_the_tokenizer_whether_or_not_it_has_been_called():
    tokenizer = new_tokenizer()
    state = tl.Loader(tokenized(tokenizer), 2).state_dict()
    for same in (tokenizer, new_tokenizer()):
        tl.Loader(tokenized(same), 2).load_state_dict(state)
    for other in (new_tokenizer(WORDS[::-1]), new_tokenizer(template="{{ messages }}")):
        with pytest.raises(ArgumentError, match="other data"):
            tl.Loader(tokenized(other), 2).load_state_dict(state)
