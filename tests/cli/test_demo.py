import pytest

import tfxio_lite as tl
from tfxio_lite.cli import demo
from tfxio_lite.cli.main import main
from tfxio_lite.errors import DataError

LINES = [b"def f(x):", b"", b"    return x[12] + 3"]


def test_the_demo_writes_all_four_kinds_and_reads_them_back(tmp_path, capsys):
    folder = str(tmp_path / "demo")
    assert main(["demo", "--examples", "1100", "--output", folder]) == 0
    output = capsys.readouterr().out
    assert "All 1,100 examples came back equal" in output
    assert "brackets$values" in output
    assert output.count("examples/s") == 3
    source = tl.open_dataset(folder)
    assert len(source) == 1100
    assert {r.WhichOneof("kind") for r in source.TensorRepresentations().values()} == {
        "dense_tensor",
        "ragged_tensor",
        "varlen_sparse_tensor",
        "sparse_tensor",
    }


def test_the_demo_leaves_other_files_alone(tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("mine")
    assert main(["demo", "--examples", "5", "--output", str(tmp_path)]) == 1
    assert str(tmp_path) in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_passage_describes_its_lines():
    example = demo.passage(b"f.py", 16, LINES)
    assert example["line_range"] == [17, 19]
    assert example["words"] == [[b"def", b"f", b"x"], [], [b"return", b"x"]]
    assert example["numbers"] == [12, 3]
    assert example["brackets"].indices.tolist() == [[0, 40], [0, 41], [2, 91], [2, 93]]


@pytest.mark.parametrize("name", ["path", "line_range", "words", "numbers", "brackets"])
def test_the_check_sees_a_difference_in_each_tensor(name, tmp_path):
    examples = [demo.passage(b"f.py", 0, LINES), demo.passage(b"g.py", 16, LINES[:1])]
    tl.write_examples(str(tmp_path / "two"), examples, demo.SPECS)
    batches = list(tl.Loader(tl.open_dataset(str(tmp_path / "two")), 2, framework="numpy"))
    demo.check_equal(examples, batches)
    with pytest.raises(DataError, match="2 of 4 rows"):
        demo.check_equal(examples * 2, batches)
    examples[1][name] = examples[0][name]
    with pytest.raises(DataError, match=f"tensor '{name}', row 1"):
        demo.check_equal(examples, batches)
