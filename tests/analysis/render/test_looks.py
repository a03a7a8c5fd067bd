"""The report, the notebook's display and `head` show values as people think of them."""

import base64
import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.media_samples import lay_out, noise, opened, saved
from tfxio_lite.cli.main import main
from tfxio_lite.errors import MissingDependencyError
from tfxio_lite.metadata.meanings import Meaning, with_meanings
from tfxio_lite.sources.display import thumbnails

COLOURS = {"<i>blue": (0, 0, 255), "red": (255, 0, 0)}


def pictures_in(html):
    found = re.findall(r'<img src="data:image/png;base64,([^"]+)"', html)
    return [opened(base64.b64decode(data)) for data in found]


def report(path, tmp_path):
    assert main(["stats", str(path), "--html", str(tmp_path / "report.html")]) == 0
    return (tmp_path / "report.html").read_text()


@pytest.fixture
def colours(tmp_path):
    files = {
        f"{name}/{number}.png": saved(np.full((100, 200, 3), colour, np.uint8))
        for name, colour in COLOURS.items()
        for number in range(4)
    }
    return lay_out(tmp_path / "colours", files)


@pytest.mark.parametrize(
    "decode", [False, True, {"image": {"ragged": True}}, {"image": {"dtype": "float32"}}]
)
def test_a_notebook_shows_thumbnails_and_class_names(colours, decode):
    html = tl.open_dataset(colours, decode=decode)._repr_html_()
    shown = [(image.size, image.getpixel((0, 0))) for image in pictures_in(html)]
    assert shown == [((96, 48), (0, 0, 255))] * 4 + [((96, 48), (255, 0, 0))]
    assert "&lt;i&gt;blue (0)" in html and "red (1)" in html and "<i>" not in html


def test_a_report_shows_images_of_each_class_and_their_names(colours, tmp_path):
    page = report(colours, tmp_path)
    assert {image.getpixel((0, 0)) for image in pictures_in(page)} == set(COLOURS.values())
    label = page.split("<section")[2]
    assert "&lt;i&gt;blue: 50.0%" in label and "red: 50.0%" in label
    assert "mean" not in label and "Length" not in label and "<i>blue" not in page


def test_images_in_lists_and_structs_and_what_only_looks_like_one():
    image = saved(noise(4, 4))
    columns = {"list": [[image] * 5], "struct": [{"bytes": image}], "cut": [image[:40]]}
    columns["text"] = ['<img src="x">']
    html = tl.open_dataset(pa.table(columns))._repr_html_()
    assert len(pictures_in(html)) == html.count("<img") == 4
    assert "&lt;40 bytes&gt;" in html


def test_without_pillow_an_image_is_its_size(monkeypatch):
    def missing():
        raise MissingDependencyError("Pillow")

    monkeypatch.setattr("tfxio_lite.features.pixels.pillow", missing)
    assert thumbnails.thumbnails(b"\x89PNG" + bytes(20)) == []


def test_times_are_dates_and_unknown_labels_stay_numbers(tmp_path, capsys):
    times = [datetime.datetime(2024, month, 6, 7, 8, 9) for month in (1, 11)]
    table = pa.table(
        {
            "time": times,
            "days": [[time.date()] for time in times],
            "wait": pa.array([90, 7200], pa.duration("s")),
            "label": [-1, 0],
        }
    )
    schema = with_meanings(table.schema, {"label": Meaning(class_names=("cat", "dog"))})
    pq.write_table(pa.table(table.columns, schema=schema), path := tmp_path / "x.parquet")
    assert main(["head", str(path)]) == 0
    for shown in capsys.readouterr().out, tl.open_dataset(path)._repr_html_():
        for part in "2024-01-06 07:08:09", "[2024-11-06]", "2:00:00", "-1", "cat (0)":
            assert part in shown
        assert "dog" not in shown
    page = report(path, tmp_path)
    for part in ">2024-01-06<", ">152.5 days<", ">0:01:30<", ">2:00:00<", "-1: 50.0%":
        assert part in page
