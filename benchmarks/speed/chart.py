"""The chart of fit times."""

from matplotlib.figure import Figure

GAINTREE_COLOUR, PEER_COLOUR = "#0072B2", "#B0B7BF"


def draw_chart(panels, path):
    """`panels` maps a title to each library's seconds."""
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    for axes, (title, times) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        names = sorted(times, key=times.get, reverse=True)
        colours = [GAINTREE_COLOUR if name == "gaintree" else PEER_COLOUR for name in names]
        bars = axes.barh(names, [times[name] for name in names], color=colours, height=0.65)
        axes.bar_label(bars, [f"{times[name]:.3g} s" for name in names], padding=4)
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.set_xlim(0, max(times.values()) * 1.2)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
