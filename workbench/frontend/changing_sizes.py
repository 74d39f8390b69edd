"""Which axes of a region's inputs get a symbol, so that one compilation serves many shapes.

The first shapes are compiled as they are. An axis that then changes gets a symbol, for a range around its new length.
If that does not hold either, so do all the longer axes of that array, for a wider range.
"""

from typing import NamedTuple

from workbench.ir.basics import Shape

HEADROOM = 8, 64  # how many times shorter or longer an axis may become, after one change and after more
SHORT_AXIS = 4  # such as the colours of a pixel, which is not expected to change until it does


class Axis(NamedTuple):
    low: int
    high: int
    history: tuple[int, ...]  # axes that have always been equal share a symbol


class ShapeHistory:
    """The shapes that the traces of one place in the code have met, by path."""

    def __init__(self, most_axes: int) -> None:
        self._most_axes = most_axes
        self._shapes: dict[str, list[Shape]] = {}
        self.is_wanted = True

    def symbolic_axes(self, path: str, shape: Shape) -> dict[int, Axis]:
        shapes = self._shapes.setdefault(path, [])
        shapes[:] = [each for each in shapes if len(each) == len(shape) and each != shape][-2:] + [shape]
        if len({each[self._most_axes :] for each in shapes}) > 1:  # each shape needs kernels of its own anyway
            self.is_wanted = False
        if len(shapes) < 2 or not self.is_wanted or 0 in shape:
            return {}
        headroom, axes = HEADROOM[len(shapes) > 2], {}
        for axis, lengths in enumerate(list(zip(*shapes, strict=True))[: self._most_axes]):
            has_changed, n = len(set(lengths)) > 1, shape[axis]
            if n > 1 and (has_changed or (len(shapes) > 2 and n > SHORT_AXIS and axis in self._likely(shapes))):
                axes[axis] = Axis(max(min(lengths) // headroom, 2), max(lengths) * headroom, lengths[-2:])
        return axes

    @staticmethod
    def _likely(shapes: list[Shape]) -> range:
        """All the axes, if others changed the second time than the first. If not, it was the range that failed."""
        first, second = (
            {axis for axis, (a, b) in enumerate(zip(*pair, strict=True)) if a != b} for pair in (shapes[:2], shapes[1:])
        )
        return range(0 if second <= first else len(shapes[0]))
