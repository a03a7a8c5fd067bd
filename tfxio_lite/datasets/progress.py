"""Whether builders show progress. By default they do on a terminal and in a notebook."""

_wanted: bool | None = None


def wanted() -> bool | None:
    return _wanted


def disable_progress_bar() -> None:
    """Show no progress while downloading and building."""
    global _wanted
    _wanted = False


def enable_progress_bar() -> None:
    """Show progress, even where standard error is not a terminal."""
    global _wanted
    _wanted = True
