"""The pictures in the docs show what the product returns today."""

import runpy
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support import ROOT

DRAW = runpy.run_path(str(ROOT / "docs" / "draw.py"))
FOLDER = DRAW["FOLDER"]


@pytest.mark.parametrize("draw", DRAW["DRAWINGS"], ids=lambda draw: draw.__name__)
def test_picture_is_current(draw):
    assert (FOLDER / f"{draw.__name__}.svg").read_text() == draw().svg(), "run make docs"


def test_picture_of_real_clips_is_current(real_data):
    picture = DRAW["batches"](np.loadtxt(real_data / DRAW["CLIP_LENGTHS"]))
    assert (FOLDER / "batches.svg").read_text() == picture.svg(), "run make docs"


def test_every_picture_is_drawn_by_the_script():
    names = {draw.__name__ for draw in (*DRAW["DRAWINGS"], DRAW["batches"])}
    assert {path.stem for path in FOLDER.iterdir()} == names


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.svg")), ids=lambda path: path.stem)
def test_shapes_lie_on_the_pictures_own_background(path):
    svg = ElementTree.parse(path).getroot()
    background, *boxes = svg.findall("{*}rect")
    for start, size in [("x", "width"), ("y", "height")]:
        assert background.get(size) == svg.get(size)
        ends = [float(box.get(start)) + float(box.get(size)) for box in boxes]
        assert max(ends) <= float(svg.get(size))
