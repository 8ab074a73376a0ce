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


def framed(body, version=1):
    """Add the signature, format, length and checksum."""
    content = SIGNATURE + struct.pack("<IQ", version, 24 + len(body)) + body
    return content + struct.pack("<I", zlib.crc32(content))


def model(trees, *, features, outputs=1, classes=0, combination=0, rate=0, start=(), count=None):
    count = len(trees) if count is None else count
    shape = struct.pack("<5id", combination, count, features, outputs, classes, rate)
    return framed(shape + struct.pack(f"<{len(start)}d", *start) + b"".join(trees))


def feature(categories=None, count=None):
    if categories is None:
        return struct.pack("<i", -1)
    padded = [*categories, *[0] * (255 - len(categories))]
    return struct.pack("<i255d", len(categories) if count is None else count, *padded)


def float64_model(
    trees, features, sets=(), *, classes=0, start=(0,), combination=1, set_count=None
):
    """Format 2. Each of `sets` lists category numbers."""
    shape = struct.pack("<5id", combination, len(trees), len(features), 1, classes, 1)
    parts = [shape, struct.pack(f"<{len(start)}d", *start), *features]
    parts.append(struct.pack("<i", len(sets) if set_count is None else set_count))
    parts += [sum(1 << number for number in members).to_bytes(32, "little") for members in sets]
    return framed(b"".join([*parts, *trees]), version=2)


def section(tag, *parts):
    content = b"".join(parts)
    return tag + struct.pack("<Q", len(content)) + content


def category_list(categories=-1):
    """A feature of the section CATS, from its number of codes or from its values."""
    if isinstance(categories, int):
        return struct.pack("<iI", categories, 0)
    return struct.pack(f"<iI{len(categories)}d", len(categories), 1, *categories)


def by_bitset(codes):
    return b"\1" + sum(1 << code for code in codes).to_bytes(32, "little")


def by_hash(seed):
    return struct.pack("<BI", 2, seed)


def sections(trees, lists, splits, *, classes=0, float64_flag=0):
    """The sections of format 3 for a mean of trees, by tag."""
    shape = struct.pack("<I5id", float64_flag, 0, len(trees), len(lists), 1, classes, 0)
    parts = {b"SHAP": [shape], b"CATS": lists, b"TREE": trees, b"SPLT": splits}
    return {tag: section(tag, *content) for tag, content in parts.items()}


def labels(values, kind=None, count=None):
    """A list of labels. Its type follows from the first value, unless `kind` gives it."""
    if kind is None:
        kind = {int: 1, bool: 2, float: 3, bytes: 4}[type(values[0])] if values else 0

    def label(value):
        if isinstance(value, bytes):
            return struct.pack("<q", len(value)) + value
        return struct.pack("<d" if kind == 3 else "<q", -1 if value is None else value)

    header = struct.pack("<Ii", kind, len(values) if count is None else count)
    return header + b"".join(map(label, values))


def setting(tag, value):
    return section(tag, struct.pack("<I", value))


def from_sections(*parts):
    return framed(b"".join(parts), version=3)


def stump(feature, threshold, values, missing_left=0):
    return tree([split(1, 2, feature, threshold, missing_left), LEAF, LEAF], values)


CATEGORICAL = {
    "trees": [
        stump(0, 1.5, [0, 0, 4]),
        stump(1, 0, [0, 0, 8], missing_left=1),
        stump(2, 0, [0, 0, 16]),
        stump(1, 0, [0, 0, 32]),
    ],
    "lists": [category_list(), category_list([-8, 0.5, 7]), category_list(1000)],
    "splits": [by_bitset([0, 2]), by_hash(12345), by_hash(6)],
}

# Histogram boosting with every section of names, by tag.
NAMED = {
    b"SHAP": section(b"SHAP", struct.pack("<I5idd", 1, 1, 2, 3, 1, 2, 1, -1)),
    b"SETS": section(
        b"SETS",
        *(feature(), feature([0, 1, 2]), feature([0, 1])),
        *(struct.pack("<i", 2), by_bitset([0, 2])[1:], by_bitset([1])[1:]),
    ),
    b"TREE": section(b"TREE", stump(1, 0, [0, 1, 3]), stump(2, 1, [0, -2, 0])),
    b"LINK": setting(b"LINK", 3),
    b"INPT": setting(b"INPT", 2),
    b"CLAS": section(b"CLAS", labels([b"no", b"yes"])),
    b"FEAT": section(b"FEAT", labels([b"age", b"fruit", b"size"])),
    b"CATL": section(
        b"CATL", labels([]), labels([b"fig", b"pear", None]), labels([2.5, float("nan")])
    ),
}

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
    "unrounded-2.accel": float64_model(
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
    "categorical-3.accel": from_sections(*sections(**CATEGORICAL).values()),
    "named-3.accel": from_sections(*NAMED.values()),
    "outputs-3.accel": from_sections(
        section(b"SHAP", struct.pack("<I5id", 0, 0, 1, 1, 3, 2, 0)),
        section(b"TREE", stump(0, 1.5, [0] * 6 + [1, 0, 0, 1, 1, 0] + [0, 1, 1, 0, 1, 0])),
        setting(b"INPT", 1),
        section(b"CLAS", labels([-7, 2**40]), labels([False, True]), labels([3.0])),
    ),
    "sets-3.accel": from_sections(
        section(b"SHAP", struct.pack("<I5id", 0, 0, 1, 2, 1, 0, 0)),
        section(
            b"SETS", feature(), feature([-8, 0.5, 7]), struct.pack("<i", 1), by_bitset([0, 2])[1:]
        ),
        section(b"TREE", stump(1, 0, [0, 2, 4])),
    ),
}
