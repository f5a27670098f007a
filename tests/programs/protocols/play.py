"""One side of a made-up protocol. Usage: play.py daemon|client SEED|NAME PORT"""

import sys

import common


def load(name):
    if name.isdigit():
        from seeded import Seeded

        return Seeded(int(name))
    from shapes import SHAPES

    return SHAPES[name]()


if __name__ == "__main__":
    getattr(common, sys.argv[1])(load(sys.argv[2]), int(sys.argv[3]))
