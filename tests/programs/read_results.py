"""Reads a JUnit and a SARIF file with libraries that know nothing of midfuzz, and prints what they found as JSON."""

import json
import sys

try:
    from junitparser import Failure, JUnitXml, Skipped
    from sarif_pydantic import Sarif
except ImportError as error:
    sys.exit(f"{error}: run scripts/install-packages, and put target/python/bin first in PATH")

junit = JUnitXml.fromfile(sys.argv[1])
stated = [junit.tests, junit.failures]
junit.update_statistics()
assert stated == [junit.tests, junit.failures], "the totals in the file are not those of its tests"
tests = [test for suite in junit for test in suite]

with open(sys.argv[2], encoding="ascii") as file:
    sarif = Sarif.model_validate_json(file.read())
assert sarif.version == "2.1.0"
[run] = sarif.runs


def having(kind):
    return [test.name for test in tests if any(isinstance(result, kind) for result in test.result)]


def describe(result):
    assert run.tool.driver.rules[result.rule_index].id == result.rule_id
    place = result.locations[0].physical_location
    return {
        "rule": result.rule_id,
        "text": result.message.text,
        "file": place.artifact_location.uri,
        "line": place.region.start_line,
    }


passed = [test.name for test in tests if not test.result]
results = [describe(result) for result in run.results]
print(json.dumps({"failed": having(Failure), "skipped": having(Skipped), "passed": passed, "results": results}))
