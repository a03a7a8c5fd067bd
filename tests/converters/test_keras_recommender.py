import runpy
from pathlib import Path

import tensorflow as tf

SCRIPT = str(Path(__file__).resolve().parents[2] / "converters" / "keras_recommender.py")


def test_it_learns_the_taste_of_unseen_users(tmp_path, monkeypatch, capsys):
    tf.keras.utils.set_random_seed(0)
    monkeypatch.setattr("sys.argv", [SCRIPT, str(tmp_path / "clicks"), "--epochs", "2"])
    try:
        runpy.run_path(SCRIPT, run_name="__main__")
    finally:
        tf.random.set_seed(None)  # Unseeded shuffles in other tests would follow it.
    # Saying "no click" to everything scores 0.75.
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
