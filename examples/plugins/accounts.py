"""An algorithm: account numbers at the edges of their range, each with the right check digits."""

import json
import sys


def with_check_digits(number: int) -> str:
    return f"{number:010}{98 - number * 100 % 97:02}"


for line in sys.stdin:
    request = json.loads(line)
    answer: dict[str, object]
    if request["request"] == "hello":
        about = {"summary": "Account numbers with the right check digits", "cwes": [129]}
        answer = {"protocol": 1, "name": "accounts", "version": 1, "algorithm": about}
    else:
        paths = [field["path"] for field in request["message"]["fields"] if field["name"] == "account"]
        numbers = [with_check_digits(number) for number in (0, 1, 2**31, 2**32, 10**10 - 1)]
        answer = {"cases": [[{"path": path, "value": {"text": number}}] for path in paths for number in numbers]}
    print(json.dumps({"id": request["id"], **answer}), flush=True)
