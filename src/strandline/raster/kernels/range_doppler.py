"""The range-Doppler equations of a ground-range radar image."""

import math

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

_LIGHT_M_S = 299_792_458.0


@step
def _polynomial(coefficients: Array, x: float) -> tuple[float, float]:
    """The value and the derivative. The constant comes first."""
    value = slope = 0.0
    for power in range(len(coefficients) - 1, -1, -1):
        slope = slope * x + value
        value = value * x + coefficients[power]
    return value, slope


@step
def _zero_doppler(orbit: Array, point: Array) -> tuple[float, float]:
    """The time at which the satellite is abreast of a point, and its distance then."""
    time = squared = 0.0
    for _ in range(12):
        doppler = rate = squared = 0.0
        for axis in range(3):
            position, _speed = _polynomial(orbit[0, axis], time)
            speed, acceleration = _polynomial(orbit[1, axis], time)
            apart = point[axis] - position
            doppler += apart * speed
            rate += apart * acceleration - speed * speed
            squared += apart * apart
        time -= doppler / rate
        if not abs(doppler / rate) > 1e-5:
            break
    return time, math.sqrt(squared)


@step
def _ground_range(before: Array, after: Array, share: float, slant: float, swath_m: float) -> float:
    """Invert a blend of two polynomials of slant range. Off the swath they go on straight."""
    ground = swath_m / 2
    for _ in range(12):
        within = min(max(ground, -0.02 * swath_m), 1.02 * swath_m)
        value, slope = _polynomial(before, within)
        next_value, next_slope = _polynomial(after, within)
        value, slope = value + share * (next_value - value), slope + share * (next_slope - slope)
        ground, last = within + (slant - value) / slope, ground
        if not abs(ground - last) > 0.1:
            break
    return ground


@kernel
def geocode(
    points: Array,
    orbit: Array,
    record_times: Array,
    records: Array,
    swath_m: float,
    mid_swath_m: float,
    out: Array,
) -> None:
    """Fill `out` with the line time and the ground range of Earth-centred points.

    `orbit` holds polynomials in time for position and velocity, and `records` those that give slant
    range from ground range at `record_times`. `mid_swath_m` is the slant range of mid-swath.
    """
    record = 0
    for i in range(len(points)):
        time, slant = _zero_doppler(orbit, points[i])
        # Line times hold at mid-swath: the satellite moves on while a farther echo travels.
        time -= (slant - mid_swath_m) / _LIGHT_M_S
        while record > 0 and time < record_times[record]:
            record -= 1
        while record < len(records) - 2 and time > record_times[record + 1]:
            record += 1
        share = (time - record_times[record]) / (record_times[record + 1] - record_times[record])
        share = min(max(share, 0.0), 1.0)
        out[0, i] = time
        out[1, i] = _ground_range(records[record], records[record + 1], share, slant, swath_m)
