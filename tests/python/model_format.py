"""The model file as docs/model-file.md describes it, written with none of the library's code."""

import struct
import zlib

SIGNATURE = b"\x89ACCEL\r\n"


def split(left, right, feature, threshold, missing_left=0):
    return left, right, feature, missing_left, threshold, 0.5, 4, 4.0


LEAF = (-1, -1, -2, 0, -2.0, 0.0, 2, 2.0)


def tree(nodes, values, count=None):
    packed = b"".join(struct.pack("<iiiIddqd", *node) for node in nodes)
    count = len(nodes) if count is None else count
    return struct.pack("<i", count) + packed + struct.pack(f"<{len(values)}d", *values)


def sealed(body, version=1):
    content = SIGNATURE + struct.pack("<IQ", version, 24 + len(body)) + body
    return content + struct.pack("<I", zlib.crc32(content))


def model(trees, *, features, outputs=1, classes=0, combination=0, rate=0, start=(), count=None):
    count = len(trees) if count is None else count
    shape = struct.pack("<5id", combination, count, features, outputs, classes, rate)
    return sealed(shape + struct.pack(f"<{len(start)}d", *start) + b"".join(trees))


def feature(categories=None, count=None):
    if categories is None:
        return struct.pack("<i", -1)
    padded = [*categories, *[0] * (255 - len(categories))]
    return struct.pack("<i255d", len(categories) if count is None else count, *padded)


def unrounded(trees, features, sets=(), *, classes=0, start=(0,), combination=1, set_count=None):
    """Format 2. Each of `sets` lists category numbers."""
    shape = struct.pack("<5id", combination, len(trees), len(features), 1, classes, 1)
    parts = [shape, struct.pack(f"<{len(start)}d", *start), *features]
    parts.append(struct.pack("<i", len(sets) if set_count is None else set_count))
    parts += [sum(1 << number for number in members).to_bytes(32, "little") for members in sets]
    return sealed(b"".join([*parts, *trees]), version=2)


def stump(feature, threshold, values, missing_left=0):
    return tree([split(1, 2, feature, threshold, missing_left), LEAF, LEAF], values)


# The files of tests/fixtures, which every later release must load.
FIXTURES = {
    "forest-1.accel": model(
        [
            stump(0, 1.5, [0.5, 0.5, 1, 0, 0.25, 0.75], missing_left=1),
            stump(1, 4.0, [0.5, 0.5, 1, 0, 0, 1]),
        ],
        features=2,
        classes=2,
    ),
    "boosted-1.accel": model(
        [stump(0, 1.5, [0, -1, 1]), tree([LEAF], [2]), stump(1, 4.0, [0, 0, 8])],
        features=2,
        classes=3,
        combination=1,
        rate=0.5,
        start=(1, 0, -1),
    ),
    "unrounded-2.accel": unrounded(
        [
            stump(0, 0.1, [0, -1, 1], missing_left=1),
            stump(1, 1.0, [0, 2, 4]),
            stump(0, float("inf"), [0, 0, 8]),
        ],
        [feature(), feature([-8, 0.5, 7])],
        [[1], [0, 2]],
        classes=2,
        start=(-3,),
    ),
}
