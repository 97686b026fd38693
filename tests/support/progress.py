"""A Progress that remembers what it was told, and can cancel."""

from wiw_core.progress import Progress


class Recorder(Progress):
    def __init__(self, error=None, after_checks=None, after_units=None):
        self.checks, self.units, self.messages = 0, [], []
        self._error, self._after_checks, self._after_units = error, after_checks, after_units

    def check(self):
        self.checks += 1
        if self._after_checks is not None and self.checks > self._after_checks:
            raise self._error

    def advance(self, amount=1):
        self.units.append(amount)
        if self._after_units is not None and sum(self.units) >= self._after_units:
            raise self._error
        self.check()

    def say(self, message):
        self.messages.append(message)
