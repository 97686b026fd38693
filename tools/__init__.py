"""Commands for running and checking the pack outside the browser."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036 (the commands start under whichever Python the user has)
    raise SystemExit("World in World needs Python 3.10 or newer, and this is {}.{}.".format(*sys.version_info))
