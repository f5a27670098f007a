"""Holds the campaigns of a checkout to the schema in the file `saved`. Needs python3-jsonschema and python3-yaml."""

import json
import pathlib
import sys

import jsonschema
import yaml

schema = json.loads(pathlib.Path("saved").read_text())
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
assert all("description" in key for key in schema["properties"].values())

root = pathlib.Path(sys.argv[1])
files = [path for folder in ("examples", "src/demo", "benches") for path in (root / folder).rglob("*.yaml")]
documents = [(path, document) for path in files for document in yaml.safe_load_all(path.read_text())]
campaigns = [(path, it) for path, it in documents if path.name == "campaign.yaml" or "target" in it or "connect" in it]
assert len(campaigns) > 15, files

sections = pathlib.Path("template.yaml").read_text().split("\n\n")[1:]
template = yaml.safe_load("\n".join(line[2:] for section in sections for line in section.splitlines()[1:]))
errors = [
    f"{path}: {list(error.path)}: {error.message}"
    for path, campaign in [*campaigns, ("the template", template)]
    for error in validator.iter_errors(campaign)
]
assert not errors, "\n".join(errors)

for mistake in ["clinet: a", "drive: fast", "jobs: 0", "timeouts: {hnag: 1s}", "clients: [{name: a}]", "tests: [a]"]:
    assert not validator.is_valid(yaml.safe_load(mistake)), mistake
