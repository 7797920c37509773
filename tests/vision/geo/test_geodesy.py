import numpy as np
import pytest

from slackwater.vision.geo.geodesy import enu_from_geodetic


def test_metres_agree_with_the_length_of_a_degree_also_across_the_date_line():
    metres = enu_from_geodetic(np.array([[45.001, -179.9995, 10]]), np.array([45, 179.9995, 0]))
    assert metres[0] == pytest.approx([78.846, 111.132, 10], abs=0.01)
