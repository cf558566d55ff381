"""How the time of a fit grows, for `speed.py`."""

from matplotlib.figure import Figure

Curves = dict[str, dict[str, dict[int, float]]]  # by what grows, by contender, seconds by size
_COLOURS = ("#00876c", "#7b4fb5", "#c77700")


def plot_growth(curves: Curves) -> Figure:
    figure = Figure((3.1 * len(curves), 3.6), layout="constrained")
    axes = figure.subplots(1, len(curves), sharey=True)
    for ax, (title, lines) in zip(axes, curves.items(), strict=True):
        for (label, times), colour in zip(lines.items(), _COLOURS, strict=True):
            if times:
                ax.loglog(list(times), list(times.values()), "o-", color=colour, label=label)
        sizes, seconds = zip(*next(iter(lines.values())).items(), strict=True)
        guide = [seconds[-1] * size / sizes[-1] for size in sizes]
        ax.loglog(sizes, guide, ":", color="#7d8590", label="in proportion", scaley=False)
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
        ax.set_xlabel(title)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Seconds for a later fit")
    axes[0].yaxis.set_major_formatter("{x:g}")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure
