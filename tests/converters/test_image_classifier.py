import runpy
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.media_samples import pillow

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "image_classifier.py")


def test_it_learns_the_patterns(tmp_path, monkeypatch, capsys):
    pillow()
    tf.keras.utils.set_random_seed(0)
    monkeypatch.setattr("sys.argv", [SCRIPT, str(tmp_path / "shapes"), "--epochs", "5"])
    try:
        runpy.run_path(SCRIPT, run_name="__main__")
    finally:
        tf.random.set_seed(None)  # Unseeded shuffles in other tests would follow it.
    assert float(capsys.readouterr().out.split()[-1]) > 0.8  # Guessing scores a third.


def test_augmentation_crops_and_mirrors():
    pillow()
    columns = np.broadcast_to(np.arange(36, dtype=np.uint8)[:, None], (200, 36, 36, 3))
    batch = runpy.run_path(SCRIPT)["augment"]({"image": columns}, np.random.default_rng(0))
    ends = {(int(image[0, 0, 0]), int(image[0, -1, 0])) for image in batch["image"]}
    assert ends == {pair for left in range(5) for pair in [(left, left + 31), (left + 31, left)]}
