"""Drawing frames: the Earth by casting rays, and the satellite over it with a depth buffer."""

import math
from typing import Any

import numpy as np

from toolchain.data.satellite.mesh import Body
from toolchain.data.satellite.orbits import EARTH_RADIUS, HALF_VIEW, Views
from toolchain.support.kernels import Tensor, kernel
from toolchain.support.lanes import Value, Variable, larger, loop, smaller, when, where
from toolchain.support.reals import (
    Real,
    RealVariable,
    acos,
    atan2,
    ceil,
    exp,
    floor,
    greatest,
    least,
    power,
    real,
    sqrt,
)

_SUBPIXELS = 3  # a side, for the satellite's edges
_AIR = (0.1, 0.24, 0.6)  # the colour of sunlit air
_AIR_HEIGHT = 0.005  # over which it thins by e, in the units of EARTH_RADIUS
_FILL_LIGHT = 0.1  # what reaches the satellite's shaded side


def render(body: Body, texture: np.ndarray, views: Views, size: int) -> np.ndarray:
    """8-bit frames as float32 in [0, 1], (frames, 3, size, size)."""
    light = np.zeros((len(views.sun), 3, size, size), np.float32)
    focal = size / 2 / math.tan(HALF_VIEW)
    points = body.corners_m.reshape(-1, 3)
    subpixels = (size * _SUBPIXELS,) * 2
    colours = np.empty((*subpixels, 3))
    for image, view in zip(light, map(Views, *views), strict=True):
        corners = (points @ view.attitude.T + view.position_m).reshape(-1, 3, 3)
        _draw_earth(image, texture, focal, view.sun, view.nadir, view.ground)
        _draw_mesh(image, corners, body.surfaces, view.sun, focal, np.zeros(subpixels, np.float32), colours)
    # The camera's response is a square root, close to sRGB.
    np.sqrt(light.clip(0, 1, out=light), out=light)
    light *= 255
    return np.divide(np.rint(light, out=light), 255, out=light)


def _dot(first: Any, second: Any) -> Real:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel
def _draw_earth(
    image: Tensor, texture: Tensor, focal: Real, sun: Tensor, nadir: Tensor, ground: Tensor
) -> None:
    size = image.shape[1]
    for row in loop(0, size):
        for column in loop(0, size):
            x, y = ((real(at) + 0.5 - real(size) / 2) / focal for at in (column, row))
            z = 1 / sqrt(x * x + y * y + 1)
            closest = _dot(ray := (x * z, y * z, z), nadir)  # along the ray, to the Earth's centre
            height = sqrt(1 - closest * closest) - EARTH_RADIUS
            with when(height <= 6 * _AIR_HEIGHT):
                inside = sqrt(greatest(EARTH_RADIUS**2 - 1 + closest * closest, 0))
                point = [ray[axis] * (closest - inside) - nadir[axis] for axis in range(3)]
                day = 0.2 + 0.9 * greatest(_dot(point, sun) / EARTH_RADIUS, 0)
                with when(height >= 0):
                    for channel in range(3):
                        image[channel, row, column] = day * _AIR[channel] * exp(height / -_AIR_HEIGHT)
                with when(height < 0):
                    haze = 1 / (1 + 14 * inside + 60 * inside * inside)  # a slanting ray crosses more air
                    surface = _surface(texture, *(_dot(ground[axis], point) for axis in range(3)))
                    for channel in range(3):
                        image[channel, row, column] = day * (
                            surface[channel] * (1 - haze) + _AIR[channel] * haze
                        )


def _surface(texture: Tensor, east: Real, north: Real, front: Real) -> list[Real]:
    """The colour at a point on the Earth, between four of the texture's."""
    u = (atan2(east, front) / (2 * math.pi) + 0.5) * (real(texture.shape[1]) - 1.001)
    v = acos(north / EARTH_RADIUS * 0.999999) / math.pi * (texture.shape[0] - 1)
    i, j = v.whole(), u.whole()
    u, v, around = u - j, v - i, [texture[i + down, j + across] for down in (0, 1) for across in (0, 1)]
    corners = ([colour[channel] for colour in around] for channel in range(3))
    return [(a * (1 - u) + b * u) * (1 - v) + (c * (1 - u) + d * u) * v for a, b, c, d in corners]


@kernel
def _draw_mesh(
    image: Tensor,
    corners: Tensor,
    surfaces: Tensor,
    sun: Tensor,
    focal: Real,
    nearness: Tensor,
    colours: Tensor,
) -> None:
    """For each subpixel, `nearness` receives 1 over the nearest face's depth, and `colours` its colour."""
    side = nearness.length
    scale, centre = focal * _SUBPIXELS, real(side - 1) / 2
    top, bottom, left, right = (Variable(edge) for edge in (side, 0, side, 0))
    for face in loop(0, corners.length):
        points = [[corner[axis] for axis in range(3)] for corner in (corners[face, n] for n in range(3))]
        colour, (an, bn, cn) = _shade(points, surfaces[face], sun), (nears := [1 / z for _, _, z in points])
        (ax, bx, cx), (ay, by, cy) = (
            [centre + scale * near * point[axis] for near, point in zip(nears, points, strict=True)]
            for axis in range(2)
        )
        per_area = 1 / ((bx - ax) * (cy - ay) - (cx - ax) * (by - ay))
        rows, columns = _span(ay, by, cy, side, top, bottom), _span(ax, bx, cx, side, left, right)
        for row in loop(*rows):
            for column in loop(*columns):
                x, y = real(column), real(row)
                b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) * per_area
                c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) * per_area
                near = an + b * (bn - an) + c * (cn - an)
                with when((b >= 0) & (c >= 0) & (b + c <= 1) & (near > nearness[row, column])):
                    nearness[row, column], subpixel = near, colours[row, column]
                    subpixel[0], subpixel[1], subpixel[2] = colour
    for row in loop(top // _SUBPIXELS, (bottom + _SUBPIXELS - 1) // _SUBPIXELS):
        for column in loop(left // _SUBPIXELS, (right + _SUBPIXELS - 1) // _SUBPIXELS):
            _blend(image, nearness, colours, row, column)


def _shade(points: list[list[Real]], surface: Tensor, sun: Tensor) -> list[Real]:
    """A triangle's colour, on the side that faces the camera: diffuse light and a Phong highlight."""
    first = points[0]
    (ax, ay, az), (bx, by, bz) = ([other[axis] - first[axis] for axis in range(3)] for other in points[1:])
    normal = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    area, distance = sqrt(_dot(normal, normal)) + 1e-30, sqrt(_dot(first, first))
    away = _dot(normal, first) / (area * distance)
    facing = where(away > 0, -1, 1)
    seen, lit = (0 - away) * facing, greatest(_dot(normal, sun) / area * facing, 0)
    highlight = surface[3] * lit * power(greatest(2 * lit * seen + _dot(first, sun) / distance, 0), 12)
    return [surface[channel] * (lit + _FILL_LIGHT * (1 + seen)) + highlight for channel in range(3)]


def _span(a: Real, b: Real, c: Real, side: Value, lowest: Variable, highest: Variable) -> tuple[Value, Value]:
    """The subpixels between three places on one axis. `lowest` and `highest` grow to include them."""
    start = larger(ceil(least(least(a, b), c)).whole(), 0)
    stop = smaller(floor(greatest(greatest(a, b), c)).whole() + 1, side)
    lowest.set(smaller(lowest, start))
    highest.set(larger(highest, stop))
    return start, stop


def _blend(image: Tensor, nearness: Tensor, colours: Tensor, row: Value, column: Value) -> None:
    """The mean of a pixel's subpixels. Those that no face covers show what is behind."""
    bare, totals = Variable(_SUBPIXELS**2), [RealVariable(0) for _ in range(3)]
    for y in loop(row * _SUBPIXELS, (row + 1) * _SUBPIXELS):
        for x in loop(column * _SUBPIXELS, (column + 1) * _SUBPIXELS):
            with when(nearness[y, x] > 0):
                bare += -1
                for channel, total in enumerate(totals):
                    total.set(total + colours[y, x, channel])
    for channel, total in enumerate(totals):
        image[channel, row, column] = (image[channel, row, column] * bare + total) / _SUBPIXELS**2
