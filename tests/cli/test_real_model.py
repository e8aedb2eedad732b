import json
import subprocess
from pathlib import Path

from support.prompts import PROGRAM

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_gets_typed_answers_from_the_real_embedded_model():
    words = ["run", EXAMPLES / "extract.md", "-m", "local:tiny", "--input", EXAMPLES / "data/messages.txt", "--json"]
    report = json.loads(subprocess.check_output([*PROGRAM, *words]))
    contacts = [json.loads(line) for line in report["result"].split("\n")]
    assert [sorted(contact) for contact in contacts] == [["city", "name", "seats"]] * 3
    assert contacts[0]["city"] == "Lisbon"
    assert report["usage"]["output_tokens"] > 0
