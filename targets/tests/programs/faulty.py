"""A daemon that raises on command."""

import sys
import threading
import traceback


def index(n: int) -> int:
    return [1, 2, 3][n]


for line in sys.stdin:
    name, number = line.split()
    if name == "index":
        index(int(number))
    elif name == "in_thread":
        thread = threading.Thread(target=index, args=(int(number),))
        thread.start()
        thread.join()
    elif name == "recover":
        try:
            index(int(number))
        except IndexError:
            traceback.print_exc()
    print("ok")
