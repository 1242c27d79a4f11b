"""Draws the side-by-side figures."""

import matplotlib
from contenders import CONTENDERS
from matplotlib.figure import Figure

# Colours that readers who confuse red with green can tell apart, and a shape each besides.
STYLES = [("#000000", "|"), ("#d55e00", "o"), ("#e69f00", "s"), ("#0072b2", "D"), ("#56b4e9", "^"), ("#009e73", "v")]
STYLES += [("#cc79a7", "P")]


def save_chart(seconds, path):
    """`seconds` has, by workload and then by contender, the time of a call."""
    figure = Figure(figsize=(8, 1.4 + 0.45 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1)
    for place, (name, (colour, marker)) in enumerate(zip(CONTENDERS, STYLES, strict=True)):
        points = [(own[name] / own["Eddy"], row) for row, own in enumerate(seconds.values()) if name in own]
        if points and name != "Eddy":
            ratios, rows = zip(*points, strict=True)
            axes.scatter(ratios, [row + 0.1 * (place - 3) for row in rows], color=colour, marker=marker, label=name)
    axes.set_yticks(range(len(seconds)), [f"{name} ({1e3 * own['Eddy']:.3g} ms)" for name, own in seconds.items()])
    axes.set(xscale="log", ylim=(len(seconds) - 0.5, -0.5), ylabel="Workload, with Eddy's time")
    axes.set_xlabel("Time for the loss and its gradient, over Eddy's. Right of the line, Eddy is faster.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(axis="y", color="#dddddd")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.collections:
        figure.legend(loc="outside upper center", ncols=len(CONTENDERS), frameon=False)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "eddy"}):
        figure.savefig(path, metadata={"Date": None})
