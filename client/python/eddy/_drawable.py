"""What lets an object show itself in a notebook. It is apart from `_drawing`, so that `import eddy` stays quick."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING

from eddy._errors import Error

if TYPE_CHECKING:
    import graphviz

# Even with many constants folded away, no drawing of more ops could be laid out, so none is made.
_MOST_OPS = 5000


class Drawable(abc.ABC):
    """Shows as its drawing in a notebook, or as text that says why it cannot."""

    @abc.abstractmethod
    def draw(self) -> graphviz.Digraph:
        """A Graphviz drawing. A notebook shows it, and `.render("name", format="svg")` writes it to a file."""

    @abc.abstractmethod
    def _count_ops(self) -> int: ...

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from eddy._drawing.canvas import not_drawn

        try:
            if (count := self._count_ops()) > _MOST_OPS:
                return not_drawn(repr(self), f"{count:,} ops are too many to lay out")
            bundle: dict[str, str] = self.draw().bundle(repr(self))
        except Error as error:
            return not_drawn(repr(self), str(error))
        return bundle
