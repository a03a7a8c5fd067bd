"""What the program ffmpeg does for builders: a video's frames, and sound in any format."""

import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from tfxio_lite.datasets.features.files import file_bytes, file_name
from tfxio_lite.errors import DataError, UnsupportedError
from tfxio_lite.storage.filesystems import resolve

_SHOWN_CHARACTERS = 400


def frames(video: object, options: Sequence[str], ending: str) -> list[bytes]:
    """Return each frame of a video, given as a path, a file or bytes, as an image file."""
    with tempfile.TemporaryDirectory() as scratch:
        path, name = _local_path(video, scratch), file_name(video)
        _run("ffmpeg", path, name, [*options, f"{scratch}/%010d.{ending}"])
        return [file.read_bytes() for file in sorted(Path(scratch).glob(f"*.{ending}"))]


def wave(sound: bytes) -> bytes:
    """Return a sound file as a WAV of integers, as wide as its own samples."""
    with tempfile.TemporaryDirectory() as scratch:
        path, name = _local_path(sound, scratch), "the sound"
        report = _run(
            "ffprobe", path, name, ["-select_streams", "a:0", "-show_streams", "-of", "json"]
        )
        if not (streams := json.loads(report)["streams"]):
            raise DataError("it holds no sound.")
        bits = streams[0].get("bits_per_sample") or int(streams[0].get("bits_per_raw_sample", 0))
        if streams[0]["sample_fmt"].startswith("flt"):  # As wide as TFDS makes them.
            bits = 16 if streams[0]["codec_name"] in ("mp3", "aac") else 32
        codec = {8: "u8", 24: "s24le", 32: "s32le", 64: "s32le"}.get(bits, "s16le")
        _run("ffmpeg", path, name, ["-vn", "-acodec", f"pcm_{codec}", f"{scratch}/sound.wav"])
        return Path(scratch, "sound.wav").read_bytes()


def _run(program: str, path: str, name: str, options: Sequence[str]) -> bytes:
    # A playlist that passes for a video must not make ffmpeg fetch anything.
    command = [program, "-v", "error", "-protocol_whitelist", "file", "-i", f"file:{path}"]
    try:
        done = subprocess.run(
            [*command, *options], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise UnsupportedError(
            f"Decoding {name} needs the program ffmpeg. Install it, or yield an array."
        ) from None
    complaint = done.stderr.decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
    if done.returncode:
        raise DataError(f"ffmpeg cannot decode {name}: {complaint!r}.")
    if complaint and program == "ffmpeg":
        warnings.warn(f"ffmpeg found damage in {name}: {complaint!r}.", stacklevel=2)
    return done.stdout


def _local_path(source: object, scratch: str) -> str:
    """Many containers keep their index at the end, so a pipe would not do."""
    if isinstance(source, (str, os.PathLike)) and (location := resolve(source)).is_local:
        return location.path
    copy = Path(scratch, "input")
    copy.write_bytes(file_bytes(source))
    return str(copy)
