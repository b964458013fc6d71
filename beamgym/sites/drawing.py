"""A site's map, under whatever else a picture shows."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import NDArray


def draw_site(axes: Axes, sketch: Mapping[str, NDArray]) -> None:
    """The buildings in grey, and a triangle for each AP. `sketch` is from `Site.sketch`."""
    x_m, y_m = sketch["ap_positions_m"][:, :2].T
    axes.plot(x_m, y_m, "^", color="#d11141", markeredgecolor="w", markeredgewidth=0.4)
    if sketch["street"].size:
        left_m, right_m, bottom_m, top_m = sketch["street_extent_m"]
        axes.imshow(
            sketch["street"],
            cmap=ListedColormap(["0.8", "w"]),
            vmin=0,
            vmax=1,
            origin="lower",
            extent=(left_m, right_m, bottom_m, top_m),
            interpolation="nearest",
            zorder=0,
        )
    axes.set_aspect("equal")
