"""Decodes BER files with asn1tools, constraints checked, and encodes each value again: TYPE FOLDER MODULE..."""

import sys
from pathlib import Path

import asn1tools

root, folder, *modules = sys.argv[1:]
schema = asn1tools.compile_files(modules, "ber")
files = sorted(Path(folder).iterdir())
for file in files:
    data = file.read_bytes()
    try:
        value, used = schema.decode_with_length(root, data, check_constraints=True)
        schema.encode(root, value)
    except asn1tools.Error as error:
        sys.exit(f"{data.hex()}: {error}")
    if used != len(data):
        sys.exit(f"{data.hex()}: only {used} bytes are one {root}")
print(len(files))
