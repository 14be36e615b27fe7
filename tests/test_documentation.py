import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [
    file for package in ("nas", "experiments", "search_spaces", "fusion") for file in (ROOT / package).rglob("*.py")
]


def undocumented(body, owner=""):
    for node in body:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef) or re.match(r"_(?!_init__)", node.name):
            continue
        text = (ast.get_docstring(node) or "") + (owner if node.name == "__init__" else "")
        if any("app." in ast.unparse(decorator) for decorator in node.decorator_list):
            continue  # a command's options have their own help
        if not text:
            yield node.name
        if isinstance(node, ast.ClassDef):
            yield from undocumented(node.body, text)
            continue
        for name in (one.arg for one in ast.iter_child_nodes(node.args) if isinstance(one, ast.arg)):
            if not re.match(r"self$|cls$|_", name) and not re.search(rf"``{name}``|^\s*\**{name}:", text, re.MULTILINE):
                yield f"{node.name}({name})"


def test_every_public_function_documents_its_parameters():
    assert not [f"{file.name}: {name}" for file in SOURCE for name in undocumented(ast.parse(file.read_text()).body)]


def test_every_link_in_the_manual_leads_to_a_page_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading and target.exists() else []
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (heading and heading not in anchors):
                broken.append(f"{page.name}: {file}#{heading}")
    assert not broken


def test_the_architecture_page_names_every_folder():
    page = (ROOT / "docs" / "architecture.md").read_text()
    folders = {file.parent.relative_to(ROOT) for file in SOURCE}
    assert not [folder for folder in folders if len(folder.parts) < 3 and f"`{folder.as_posix()}/`" not in page]
