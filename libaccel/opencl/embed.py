"""Joins files into one C array that ends in a zero: embed.py OUTPUT TYPE NAME INPUT..."""

import sys
from pathlib import Path

output, element, name, *inputs = sys.argv[1:]
data = b"".join(Path(path).read_bytes() for path in inputs)
values = ",".join(map(str, data + b"\0"))
Path(output).write_text(
    "#include <stddef.h>\n"
    f"_Alignas(8) const {element} {name}[] = {{{values}}};\n"
    f"const size_t {name}_bytes = {len(data)};\n"
)
