"""A repair: signs each order anew, over the bank's nonce and all that precedes the signature."""

import hashlib
import json
import sys

KEY = b"example key"

for line in sys.stdin:
    request = json.loads(line)
    answer: dict[str, object]
    if request["request"] == "hello":
        answer = {"protocol": 1, "name": "sign", "version": 1, "repair": {"fields": ["PAY.signature"]}}
    else:
        message = request["message"]
        start = next(field["offset"] for field in message["fields"] if field["path"] == request["path"])
        nonces = [field["hex"] for said in request["earlier"] for field in said["fields"] if field["name"] == "nonce"]
        signed = bytes.fromhex("".join(nonces[-1:])) + bytes.fromhex(message["hex"])[:start] + KEY
        answer = {"value": {"text": hashlib.sha256(signed).hexdigest()[:16]}}
    print(json.dumps({"id": request["id"], **answer}), flush=True)
