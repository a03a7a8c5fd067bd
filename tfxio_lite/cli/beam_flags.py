"""Beam's pipeline options, for the commands that can run on Beam."""

import argparse

from tfxio_lite.errors import ArgumentError, import_optional


def beam_flags(arguments: argparse.Namespace, command: str) -> list[str]:
    """Return `--runner` and the options that the command does not know, if Beam knows them."""
    flags, advice = arguments.unknown_arguments, f"See 'tfxio-lite {command} --help'."
    if flags and not flags[0].startswith("--"):
        raise ArgumentError(f"Unexpected argument {flags[0]}. {advice}")
    names = [flag.partition("=")[0] for flag in flags if flag.startswith("--")]
    unknown = [name for name in names if "-" in name[2:]]
    # Beam only logs what it does not know. A runner's job server may take options of its own.
    if names and not unknown and arguments.runner is None:
        beam = import_optional("apache_beam.options.pipeline_options", "tfxio-lite[beam]")
        known = beam.PipelineOptions([]).get_all_options()
        found = beam.PipelineOptions(flags).get_all_options(retain_unknown_options=True)
        unknown = [f"--{name}" for name in found.keys() - known.keys()]
    if unknown:
        raise ArgumentError(f"Unknown option {unknown[0]}. {advice}")
    return [*flags, f"--runner={arguments.runner}"] if arguments.runner else flags
