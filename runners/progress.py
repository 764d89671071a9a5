"""How a long job tells whoever is watching. By default, nobody is."""

from contextlib import AbstractContextManager, nullcontext


class Progress:
    def working(self, text: str) -> AbstractContextManager[object]:
        return nullcontext()

    def say(self, text: str) -> None:
        pass
