"""Joins OpenCL C files into one C string: embed.py OUTPUT SOURCE..."""

import sys
from pathlib import Path

output, *sources = map(Path, sys.argv[1:])
text = b"".join(source.read_bytes() for source in sources) + b"\0"
output.write_text(f"const char device_program[] = {{{','.join(map(str, text))}}};\n")
