"""Reads back what a figure shows."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image


@pytest.fixture(autouse=True)
def closed_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def pixels_at(axes, xs, ys, dpi=100):
    """The saved picture's colours, from 0 to 1, at each y (down) and x (across) of `axes`."""
    figure, png = axes.figure, io.BytesIO()
    figure.savefig(png, dpi=dpi)
    image = np.asarray(Image.open(png).convert("RGB")) / 255
    points = np.dstack(np.meshgrid(xs, ys))
    x, y = (axes.transData.transform(points.reshape(-1, 2)) * dpi / figure.dpi).T
    return image[(len(image) - y).astype(int), x.astype(int)].reshape(len(ys), len(xs), 3)


def meshes(axes):
    return [artist for artist in axes.collections if isinstance(artist, QuadMesh)]


def links(axes):
    """The four corners of each link of a drawn tree, and its colour."""
    corners, colors = [], []
    for lines in axes.collections:
        assert isinstance(lines, LineCollection)
        for path in lines.get_paths():
            some = path.vertices.reshape(-1, 5, 2)[:, :4]
            corners += list(some)
            colors += [to_hex(lines.get_color()[0])] * len(some)
    return np.array(corners), np.array(colors)


def assert_legible(figure, dpi=100):
    """Every text that is drawn lies inside the figure, and touches no other."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn[text] = (text.get_text(), Text.get_window_extent(text, renderer).extents)
            assert text.get_fontsize() >= 5

    with pytest.MonkeyPatch.context() as patch:
        figure.set_dpi(dpi)
        figure.draw_without_rendering()
        patch.setattr(Text, "draw", record)
        figure.canvas.draw()
    names, boxes = zip(*drawn.values(), strict=True)
    low, high = np.array(boxes)[:, :2], np.array(boxes)[:, 2:]
    outside = ((low < 0) | (high > figure.bbox.size)).any(axis=1)
    assert not outside.any(), f"clipped: {np.array(names)[outside]}"
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    touching = np.argwhere(np.triu((shared > 0.5).all(axis=2), 1))
    assert not len(touching), f"overlapping: {np.array(names)[touching[:5]]}"
