"""`python -m tfxio_lite` is the `tfxio-lite` command."""

import sys

from tfxio_lite.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
