"""A plugin that misbehaves: `moody.py KIND MOOD`. It does so only on a message that holds `-1`, or as an algorithm on PING.

As an algorithm it sets each word to a number drawn at random; as a repair it leaves the line's end as it is."""

import json
import os
import random
import sys
import time

kind, mood = sys.argv[1:]
ABOUT = {"algorithm": {}, "oracle": {"log": True}, "repair": {"fields": ["end"]}}


def answer(request):
    if request["request"] == "hello":
        return {"protocol": 1, "name": "moody", "version": int(os.path.exists("newer")), kind: ABOUT[kind]}
    messages = request.get("messages") or [request["message"]]
    said = [bytes.fromhex(message["hex"]) for message in messages if message["from"] == "client"]
    if mood != "calm" and any(text.startswith(b"PING") if kind == "algorithm" else b" -1\r" in text for text in said):
        print("about to misbehave \x1b[2J", file=sys.stderr)
        if mood == "crash":
            os.abort()
        if mood == "hang":
            time.sleep(1000)
        if mood == "chatter":
            print("a stray line")
        while mood == "flood":
            sys.stdout.write("x" * 65536)
        return {"verdict": "maybe", "cases": [[{"path": "nowhere", "remove": True}]], "value": {"int": 1}}
    if kind == "algorithm":
        paths = [field["path"] for field in messages[0]["fields"] if field["name"] == "word"]
        numbers = [0] + [random.randrange(10**6, 10**9) for _ in range(20)]
        return {"cases": [[{"path": path, "value": {"int": number}}] for path in paths for number in numbers]}
    if kind == "repair":
        return {"value": None}
    return {"verdict": "fail", "cause": "logs a bug \x1b[2J"} if "BUG:" in request["log"] else {"verdict": "pass"}


for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"id": request["id"], **answer(request)}), flush=True)
