"""Commands for running and checking the pack outside the browser."""
