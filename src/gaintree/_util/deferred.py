"""A tuple that is computed when it is first read."""

from collections.abc import Callable, Sequence
from typing import Any


class DeferredTuple[Item](Sequence[Item]):
    """The result of `compute`, which is released after its call, with the data that it holds."""

    def __init__(self, compute: Callable[[], tuple[Item, ...]]) -> None:
        self._content: Callable[[], tuple[Item, ...]] | tuple[Item, ...] = compute

    def __getitem__(self, index: Any) -> Any:
        return self._get_items()[index]

    def __len__(self) -> int:
        return len(self._get_items())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the items, and never the data that they come from."""
        return tuple, (self._get_items(),)

    def _get_items(self) -> tuple[Item, ...]:
        if callable(content := self._content):
            self._content = content = content()
        return content
