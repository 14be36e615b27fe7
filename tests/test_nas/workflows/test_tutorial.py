import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_tutorials_commands_run_and_print_what_it_shows(command, tiny_speech, tiny_text, monkeypatch):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    Path("experiments").symlink_to(ROOT / "experiments")
    monkeypatch.setenv("COLUMNS", "100")
    tiny = {"openai/whisper-base": tiny_speech, "google-bert/bert-base-uncased": tiny_text}
    steps = re.findall(r"^    dementia-nas (.*)\n(?:\n```text\n((?s:.*?))```)?", page, re.MULTILINE)
    assert len(steps) == 7
    for line, shown in steps:
        words = [tiny.get(word, word) for word in line.split()]
        printed = command(*words, *["--set", "language.model=none"] * (words[0] == "search")).out
        openings = re.findall(r"^(?:[A-Z]\w+:? [a-z]+|demo01: \w+)", shown, re.MULTILINE)
        assert not [opening for opening in openings if opening not in printed]
    made = "runs/first/report.html", "runs/first/comparison.tex", "model/README.md", "demo01-explanation.html"
    assert all(Path(name).exists() for name in made)
