"""Configs and versions."""

import pytest

from tests.datasets.samples import Numbers, StepConfig, SteppedNumbers, prepared, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets import registry

Version = tfds.core.Version


def test_configs_are_chosen_by_default_name_or_object(tmp_path):
    first, second = SteppedNumbers.BUILDER_CONFIGS
    assert SteppedNumbers.builder_configs == {"plus1": first, "plus2": second}
    assert SteppedNumbers().builder_configs["plus2"] is second
    assert SteppedNumbers().builder_config is first
    assert SteppedNumbers(config="plus2").builder_config is second
    assert SteppedNumbers(config=second).builder_config is second
    assert Numbers().builder_config is None
    own = StepConfig(name="plus9", version="3.0.0", step=9)
    builder = prepared(SteppedNumbers(config=own, data_dir=tmp_path))
    assert builder.data_path == tmp_path / "stepped_numbers" / "plus9" / "3.0.0"
    assert stored(builder)[0] == 15
    assert stored(tfds.builder("stepped_numbers/plus9", data_dir=tmp_path))[0] == 15


def test_the_default_config_can_be_named():
    class Second(SteppedNumbers):
        DEFAULT_BUILDER_CONFIG_NAME = "plus2"

    assert Second().info.full_name == "second/plus2/0.0.2"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("plus3", "Choose from: 'plus1', 'plus2'"),
        (StepConfig(name="plus1", step=5), "Cannot name a custom BuilderConfig"),
        (StepConfig(name="..", step=5), "cannot name a config"),
        (3, "a name or a BuilderConfig"),
    ],
)
def test_bad_configs(config, message):
    with pytest.raises(ValueError, match=message):
        tfds.builder("stepped_numbers", config=config)


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("numbers", "numbers/1.0.0"),
        ("numbers:0.0.8", "numbers/0.0.8"),
        ("numbers:0.0.*", "numbers/0.0.9"),
        ("numbers:*.*.*", "numbers/1.0.0"),
        ("numbers:experimental_latest", "numbers/2.0.0"),
        ("stepped_numbers", "stepped_numbers/plus1/0.0.1"),
        ("stepped_numbers/plus2:0.0.*", "stepped_numbers/plus2/0.0.2"),
        ("stepped_numbers/plus2:0.0.1", "stepped_numbers/plus2/0.0.1"),
    ],
)
def test_a_name_chooses_config_and_version(name, full_name, tmp_path):
    builder = tfds.builder(name, data_dir=tmp_path)
    assert (builder.info.full_name, builder.data_dir) == (full_name, str(tmp_path / full_name))


def test_the_builders_version_wins_over_other_folders(tmp_path):
    prepared(Numbers(data_dir=tmp_path, version="2.0.0"))
    for name in ("14.0.0.invalid", "10.0.0", "9.0.0", "01.0.0", "1.0.0", "notes"):
        (tmp_path / "numbers" / name).mkdir()
    (tmp_path / "numbers" / "3.0.0").write_text("")
    builder = tfds.builder("numbers", data_dir=tmp_path)
    assert builder.data_path.name == "1.0.0" and not builder.is_prepared()
    assert len(stored(prepared(builder))) == 20
    registry._classes.remove(Numbers)
    assert tfds.builder("numbers", data_dir=tmp_path).version == "2.0.0"
    assert tfds.builder("numbers:1.*.*", data_dir=tmp_path).version == "1.0.0"


@pytest.mark.parametrize("caught_as", [AssertionError, ValueError])
def test_an_unsupported_version_lists_those_available(caught_as):
    listed = "cannot be loaded at version 0.1.0, only: 1.0.0, 2.0.0, 0.0.9, 0.0.8, 0.0.7."
    with pytest.raises(caught_as, match=listed):
        tfds.builder("numbers:0.1.0")
    with pytest.raises(caught_as, match="only: 0.0.2, 0.0.1"):
        SteppedNumbers(config="plus2", version="1.0.0")


def test_a_version_of_older_code_is_read_but_not_built(tmp_path):
    class Older(Numbers, skip_registration=True):
        name, VERSION = "numbers", "0.0.7"

    builder = Numbers(data_dir=tmp_path, version="0.0.7")
    with pytest.raises(AssertionError, match=r"@ v1.0.0 or earlier.*1.0.0, 2.0.0, 0.0.9, 0.0.8\)"):
        prepared(builder)
    prepared(Older(data_dir=tmp_path))
    assert len(stored(prepared(builder))) == 20


def test_a_builder_needs_a_version():
    class Unversioned(Numbers):
        VERSION = None

    with pytest.raises(ValueError, match="does not have a defined version"):
        Unversioned()


def test_versions_compare_as_numbers():
    assert Version("1.10.0") > Version("1.9.9") >= "1.9.9"
    assert Version("1.0.0") == "1.0.0" and Version("1.0.0") != "junk"
    assert len({Version("1.0.0"), Version(Version("1.0.0"))}) == 1
    for text in ("1.0", "1.0.*", "01.0.0", "1.0.0\n", "-1.0.0", 1):
        with pytest.raises(ValueError, match="Format should be x.y.z"):
            Version(text)
    with pytest.raises(AssertionError):
        sorted([Version("1.0.0"), 3])


def test_a_blocked_version_is_neither_built_nor_read():
    class Blocked(SteppedNumbers):
        BLOCKED_VERSIONS = tfds.core.utils.BlockedVersions(
            {"0.0.2": "Its labels are wrong."}, {"0.0.1": {"plus1": None}}
        )

    with pytest.raises(ValueError, match="Its labels are wrong"):
        Blocked(config="plus2").download_and_prepare()
    with pytest.raises(ValueError, match=r"blocked at 0\.0\.1"):
        Blocked(config="plus1").as_source("train")
    Blocked(config="plus2", version="0.0.1").download_and_prepare()
