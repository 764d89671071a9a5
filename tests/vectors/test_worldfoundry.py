import json

from wfledger.schemas.declarations import parse_declarations
from wfledger.verifier import Plan


def test_its_declarations_load(data):
    folder = data / "worldfoundry/regression"
    cases = json.loads((folder / "geometry_regression_cases.json").read_text())
    rules = (folder / "geometry_regression_dependencies.json").read_bytes()
    assert list(parse_declarations(rules, "rules", cases).components_of("loger")) == [
        "loger",
        "pi3",
    ]


def test_a_plan_has_every_key_of_its_plans(data):
    theirs = json.loads((data / "worldfoundry/sample/plan_example.json").read_text())
    assert theirs.keys() <= set(Plan.__struct_fields__)
