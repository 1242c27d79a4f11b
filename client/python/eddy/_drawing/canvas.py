"""A Graphviz graph that is written in one pass, and that never keeps a notebook waiting."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterable, Iterator
from typing import Any

import graphviz

from eddy._drawing.text import label, printable, tooltip

# The time of a layout grows steeply with each of these.
_MOST_NODES = 1000
_MOST_DEPTH = 40
_LAYOUT_SECONDS = 10.0

_FONT = "Helvetica"


class Canvas(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that shows as text in a notebook if it cannot be laid out soon."""

    _node_count = 0
    _cluster_count = 0
    _depth = 0
    _greatest_depth = 0

    @classmethod
    def blank(cls, name: str) -> Canvas:
        return cls(
            name,
            graph_attr={
                "fontname": _FONT,
                "fontsize": "12",
                "labeljust": "l",
                "compound": "true",
                # The older ranking fails on some edges between nested clusters.
                "newrank": "true",
                "nodesep": "0.2",
                "ranksep": "0.4",
                "tooltip": " ",
            },
            node_attr={"fontname": _FONT, "fontsize": "12", "shape": "box", "height": "0.3", "margin": "0.07,0.02"},
            edge_attr={"color": "#374151", "arrowsize": "0.6", "tooltip": " "},
        )

    def new_node(self, **attributes: str) -> str:
        """Names are made up here, since Graphviz reads a colon in one as a port."""
        name = f"n{self._node_count}"
        self._node_count += 1
        self.node(name, **attributes)
        return name

    def align(self, nodes: Iterable[str]) -> None:
        self.body.append(f"\t{{rank=same {' '.join(nodes)}}}\n")

    @contextlib.contextmanager
    def cluster(self, title: str, source: tuple[str, ...] = (), /, **attributes: str) -> Iterator[str]:
        """The nodes and edges of the block go inside. `Digraph.subgraph` would copy them once for each level."""
        name = f"cluster_{self._cluster_count}"
        self._cluster_count += 1
        self._depth += 1
        self._greatest_depth = max(self._greatest_depth, self._depth)
        self.body.append(f"\tsubgraph {name} {{\n")
        self.attr("graph", label=label(title), tooltip=tooltip(title, *source), **attributes)
        yield name
        self.body.append("\t}\n")
        self._depth -= 1

    def bundle(self, description: str) -> dict[str, str]:
        """What a notebook shows, by MIME type."""
        if self._node_count > _MOST_NODES:
            return not_drawn(description, f"{self._node_count:,} nodes are too many to lay out")
        if self._greatest_depth > _MOST_DEPTH:
            return not_drawn(description, "its regions nest too deeply to lay out")
        # `Digraph.pipe` has no time limit.
        command = ["dot", f"-K{self.engine}", "-Tsvg"]
        try:
            done = subprocess.run(
                command, input=self.source.encode(), capture_output=True, check=True, timeout=_LAYOUT_SECONDS
            )
        except FileNotFoundError:
            return not_drawn(description, "Graphviz's dot is not on PATH")
        except subprocess.TimeoutExpired:
            return not_drawn(description, f"its layout takes more than {_LAYOUT_SECONDS:g} s")
        except subprocess.CalledProcessError as error:
            return not_drawn(description, f"dot failed: {error.stderr.decode(errors='replace').strip()}")
        return {"image/svg+xml": done.stdout.decode(), "text/plain": printable(description)}

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        return self.bundle(f"<drawing of a {self.name}>")


def not_drawn(description: str, reason: str) -> dict[str, str]:
    return {"text/plain": f"{printable(description)}\nNot drawn: {printable(reason)}"}
