"""The Palmer penguins as a versioned dataset, with class labels and optional measurements.

    tfxio-lite build converters/penguins_builder.py --manual-dir FOLDER_OF_THE_CSV

Afterwards, `datasets.load("palmer_penguins", split="train[:80%]")` needs none of this code.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from tfxio_lite import datasets as tfds

MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")
MISSING = "NA"


class PalmerPenguins(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar = {"1.0.0": "The first release."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = "It is penguins.csv, from the palmerpenguins project."
    BUILDER_CONFIGS: ClassVar = [
        tfds.core.BuilderConfig("measured", description="Fully measured birds, as vectors."),
        tfds.core.BuilderConfig("raw", description="Every bird, with its gaps."),
    ]

    def _info(self) -> tfds.core.DatasetInfo:
        features: dict[str, Any] = {
            "species": tfds.features.ClassLabel(names=["Adelie", "Chinstrap", "Gentoo"]),
            "island": tfds.features.Text(),
            "year": "int32",
            "sex": tfds.features.Text(optional=True),
        }
        is_measured = self.builder_config.name == "measured"
        if is_measured:
            features["body"] = tfds.features.Tensor(
                shape=(len(MEASUREMENTS),), dtype="float64", doc=", ".join(MEASUREMENTS)
            )
        else:
            features |= {name: tfds.features.Optional("float64") for name in MEASUREMENTS}
        return tfds.core.DatasetInfo(
            builder=self,
            description="Body measurements of penguins near Palmer Station, Antarctica.",
            license="CC0, by Palmer Station LTER and the palmerpenguins authors.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("body", "species") if is_measured else None,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {"train": self._generate_examples(dl_manager.manual_dir / "penguins.csv")}

    def _generate_examples(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        with path.open(newline="", encoding="utf-8") as file:
            # The key is the row's number, which is unique and the same in every build.
            for key, row in enumerate(csv.DictReader(file)):
                example = {name: None if cell == MISSING else cell for name, cell in row.items()}
                example["year"] = int(row["year"])
                body = {name: example.pop(name) for name in MEASUREMENTS}
                body = {name: cell and float(cell) for name, cell in body.items()}
                if self.builder_config.name == "raw":
                    yield key, example | body
                elif None not in body.values():
                    yield key, example | {"body": list(body.values())}
