"""Whether a pipeline's workers may run on other machines."""

import apache_beam as beam

_LOCAL_RUNNERS = {
    "BundleBasedDirectRunner",
    "FnApiRunner",
    "InteractiveRunner",
    "PrismRunner",
    "SwitchingDirectRunner",
}


def is_on_cluster(pipeline: beam.Pipeline) -> bool:
    runners = {each.__name__ for each in type(pipeline.runner).__mro__}
    options = pipeline.options.get_all_options()
    if "DaskRunner" in runners:  # Without a scheduler's address, it starts workers here.
        return options.get("address") is not None
    # With LOOPBACK, any runner hands the work back to this process.
    return runners.isdisjoint(_LOCAL_RUNNERS) and options.get("environment_type") != "LOOPBACK"
