import json
import math
import os
import re
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.analysis.render.findings import findings
from tfxio_lite.analysis.render.report import report_html
from tfxio_lite.analysis.statistics.summaries import FeatureView

HOSTILE = "</title></svg><img src=x onerror=\"document.title='ran'\">\x1b"


def dataset(name, columns):
    (found,) = tl.statistics(pa.table(columns)).datasets
    found.name = name
    return found


@pytest.fixture(scope="module")
def page():
    rng = np.random.default_rng(0)

    def columns(mean):
        return {
            "price": np.append(rng.normal(mean, 1, 499), 1e6),
            "tokens": [[1] * n for n in rng.poisson(mean, 500)],
            HOSTILE: rng.choice([HOSTILE, "", "b"], 500),
        }

    both = [dataset(HOSTILE, columns(5)), dataset("test", {**columns(9), "extra": [0] * 500})]
    return report_html(HOSTILE, both, {"price": HOSTILE})


def test_each_feature_has_a_values_plot_and_only_lists_a_length_plot(page):
    cards = page.split("<section")[1:]
    assert [re.findall('aria-label="(.*?)"', card) for card in cards] == [
        ["values"],
        ["values", "lengths"],
        ["top values"],
        ["values"],
    ]
    assert "1 value" not in page
    assert all('class="s0"' in card and 'class="s1"' in card for card in cards[:3])
    assert "without the outer 1%" in cards[0]


def test_the_page_refers_to_nothing_and_keeps_names_as_text(page):
    assert not re.search(r"https?:|url\(|@import|<link|<img|href=\"[^#]|\x1b", page)
    assert page.count("<script") == 1


@pytest.mark.parametrize(
    "cells",
    [
        [1.7e308, -1.7e308],
        [5e-324, 0.0],
        [math.nan],
        [math.inf],
        [None],
        [[]],
        [2**63 - 1, 2**63 - 2],
        [b"\xff"],
    ],
    ids=repr,
)
def test_odd_columns_beside_other_types_are_drawn(cells):
    odd = dataset("odd", {"x": cells})
    for other in (odd, dataset("text", {"x": ["a"]}), dataset("number", {"x": [[1.0, 2.0], []]})):
        for pair in ([odd, other], [other, odd]):
            page = report_html("", pair, {})
            assert "<svg" in page or re.search("<figcaption>No (finite )?values", page)
            assert not re.search(r'(x|y|width|height)="(-?inf|nan)|(width|height)="-', page)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([*range(40)], [*range(40)], []),
        ([*range(40)], [*range(20, 60)], ["mean 1.7 std higher in b"]),
        ([1] * 40, [1] * 40, ["constant"]),
        ([1.0, 2.0], [None, math.nan], ["50.0% missing in b", "1 NaN in b"]),
        (["x"], ["x", "y"], ["new values such as 'y' in b"]),
        ([1], ["x"], ["type is STRING in b"]),
        ([[1, 2]] * 40, [[1], [2]] * 40, ["mean length -50% in b"]),
    ],
)
def test_findings(first, second, expected):
    views = [FeatureView(dataset("", {"x": cells}).features[0]) for cells in (first, second)]
    assert findings(["a", "b"], views) == expected


# The page's own policy allows no other script, so this one watches it from a frame's parent.
DRIVER = """<iframe src="report.html" width="1200" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = document.querySelector("iframe").contentDocument;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const visible = () => all("h3").filter((h) => h.offsetHeight).map((h) => h.textContent);
  const seen = {title: page.title, names: visible(), images: all("img").length};
  seen.smallest = Math.min(...all("svg").map((svg) => svg.getBBox().width));
  seen.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  const search = page.getElementById("search");
  search.value = "TOK";
  search.dispatchEvent(new Event("input"));
  seen.filtered = visible();
  document.querySelector("pre").textContent = JSON.stringify(seen).replace(/[<>&]/g,
    (c) => "\\\\u00" + c.charCodeAt(0).toString(16));
};
</script>"""


def test_in_a_browser(page, tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (browser := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium")
    (tmp_path / "report.html").write_text(page, "utf-8")
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, "--dump-dom", (tmp_path / "driver.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen, as_text = json.loads(re.search("<pre>(.*?)</pre>", dom)[1]), HOSTILE[:-1] + r"\x1b"
    assert seen.pop("smallest") > 100
    assert seen == {
        "title": as_text,
        "names": ["price", "tokens", as_text, "extra"],
        "images": 0,
        "overflows": False,
        "filtered": ["tokens"],
    }


def test_a_struct_has_a_card_before_its_fields_even_beside_another_type():
    structs = pa.table({"car": [{"seats": 4}, None] * 100})
    datasets = [tl.statistics(each).datasets[0] for each in (structs, pa.table({"car": ["a"]}))]
    for ordered in (datasets, datasets[::-1]):
        page = report_html("Cars", ordered, {})
        assert re.findall(r"<h3>(.*?)</h3>", page) == ["car", "car.seats"]
        assert "50.0% missing" in page
