"""Trees as GraphML and DOT, for Cytoscape, Gephi and Graphviz."""

import re
from typing import Any
from xml.etree import ElementTree

from markersift.trees.model import Tree
from markersift.trees.support import TreeSupport


def _parts(result: Tree | TreeSupport) -> tuple[list[str], list[tuple[int, int, dict[str, Any]]]]:
    """Node labels, the root's first, and edges by node number, so that no name is an id."""
    frame = result.to_frame().drop(columns="overall", errors="ignore")
    number = {name: place for place, name in enumerate((None, *frame.index))}
    # XML cannot hold control characters, even escaped.
    labels = [re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", str(name)) for name in ("root", *frame.index)]
    rows = frame.to_dict("index").items()
    return labels, [(number[row.pop("parent")], number[name], row) for name, row in rows]


def to_dot(result: Tree | TreeSupport) -> str:
    """The text of a Graphviz file. Edges show their probability, and their support if known."""
    labels, edges = _parts(result)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    lines = [f'n{i} [label="{label.translate(escapes)}"];' for i, label in enumerate(labels)]
    for parent, child, values in edges:
        support = f" ({values['support']:.0%})" if "support" in values else ""
        lines.append(f'n{parent} -> n{child} [label="{values["probability"]:.3g}{support}"];')
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def to_graphml(result: Tree | TreeSupport) -> str:
    """The text of a GraphML file. Nodes have a name; edges a probability, interval and support."""
    labels, edges = _parts(result)
    add = ElementTree.SubElement
    document = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    keys = [("name", "node", "string")]
    keys += [(key, "edge", "double") for key in (edges[0][2] if edges else ())]
    for key, owner, kind in keys:
        add(document, "key", {"id": key, "for": owner, "attr.name": key, "attr.type": kind})
    graph = add(document, "graph", edgedefault="directed")
    for i, label in enumerate(labels):
        add(add(graph, "node", id=f"n{i}"), "data", key="name").text = label
    for parent, child, values in edges:
        edge = add(graph, "edge", source=f"n{parent}", target=f"n{child}")
        for key, value in values.items():
            add(edge, "data", key=key).text = str(value)
    ElementTree.indent(document)
    # ASCII with character references reads the same whatever encoding it is saved in.
    return ElementTree.tostring(document, "us-ascii").decode() + "\n"
