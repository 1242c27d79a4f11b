"""Edits saved models."""

import json
import shutil


def ops_of(region):
    """At any depth."""
    for block in region["blocks"]:
        for op in block["ops"]:
            yield op
            for inner in op.get("regions", []):
                yield from ops_of(inner)


def copied(folder, destination):
    for file in folder.glob("model.*"):
        shutil.copy(file, destination)
    return destination


def edited(folder, destination, name, edit):
    """A copy of a saved model, in which `edit` has changed each op of this name."""
    file = copied(folder, destination) / "model.json"
    document = json.loads(file.read_text())
    chosen = [op for op in ops_of(document["program"]["regions"][0]) if op["#"] == name]
    assert chosen
    for op in chosen:
        edit(op)
    file.write_text(json.dumps(document))
    return destination


def attribute(op, name):
    return next(each["AT"] for each in op["A"] if each["N"] == name)
