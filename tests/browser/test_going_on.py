"""A student gets on with no terminal and no manual, in JupyterLab as `todevice lab` sets it up."""

import sys
from contextlib import contextmanager

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.browser.page import COMMAND, open_browser
from tests.browser.server import serve
from tests.course import stock, toy
from tests.lab import course
from todevice.course import files, layout
from todevice.course.workspace import prepare

OPEN = ".jp-NotebookPanel:not(.lm-mod-hidden)"


@pytest.fixture(scope="module")
def page():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def root(tmp_path):
    return course.make(tmp_path / "course")


@pytest.fixture
def work(root):
    """Two levels down, so that no link can work by leading out of it."""
    return prepare(root, root / "a/Zoë's #1").folder


@pytest.fixture
def lab(page, root, work, tmp_path):
    @contextmanager
    def started(*options):
        command = [sys.executable, "-m", "todevice", "lab", work, *options]
        (tmp_path / "home").mkdir(exist_ok=True)
        with serve(command, root, tmp_path / "home", every_cell=False) as server:
            page.visit(server)
            page.find("#jp-main-statusbar", "| Idle")
            yield server
        for stale in (tmp_path / "home").rglob("jpserver-*"):
            stale.unlink()

    return started


def cell(page, text):
    return page.find(f"{OPEN} .jp-CodeCell", text)


def run_check(page, name, says):
    check = cell(page, f'check.exercise("{name}")')
    page.click(".jp-InputPrompt, .jp-InputPlaceholder-prompt", within=check)
    page.press(Keys.SHIFT, Keys.ENTER)
    return page.find(".jp-OutputArea", says, within=check).get_property("textContent")


def arrive_at(page, heading):
    """Until the cell with this heading is selected, and on the screen."""
    script = """const {top, bottom} = arguments[0].getBoundingClientRect();
        return top > 60 && bottom < innerHeight"""

    def is_there():
        found = page.all(f"{OPEN} .jp-Cell.jp-mod-active h3", heading)
        return found and page.driver.execute_script(script, found[0])

    page.until(is_there, heading)
    ActionChains(page.driver).send_keys(Keys.ESCAPE).perform()  # or the cell is held in place


def menus(page):
    return [each.text for each in page.all(".lm-MenuBar-itemLabel")]


def test_the_last_cell_counts_unsaved_work_and_its_links_lead_on(page, lab, work):
    with lab():
        page.find(f"{OPEN} h1", "01-first")
        page.find(f"{OPEN} .jp-MarkdownCell", "hand in the file 01-first.ipynb")
        assert "Nbgrader" not in menus(page)
        assert not page.all(".validate-button")

        page.run(cell(page, "def shout"), course.right("shout"))
        last = cell(page, 'progress("01-first")')
        page.run(last)
        shown = page.find(".jp-OutputArea", "1 of 2 exercises left", within=last).text
        assert "Your answers are saved in 01-first.ipynb." in shown
        page.click("a", "Exercise 2", within=last)
        arrive_at(page, "Repair yell")

        page.run(cell(page, "def yell"), course.right("yell"))
        toy.edit(layout.notebook_path(work, "02-second"), "call", course.right("call"))
        page.run(last, "import todevice; todevice.progress()")
        page.find("tr", "01-first2 of 2 done", within=last)
        page.click("a", "exercise 2 of 02-second", within=last)
        arrive_at(page, "Repair roar")


def test_another_day_begins_where_the_student_stopped(page, lab, work):
    with lab():
        page.find(f"{OPEN} h1", "01-first")
    toy.edit(layout.notebook_path(work, "02-second"), "roar", "def roar(text): return 'half'")
    with lab():
        arrive_at(page, "Repair roar")
        said = run_check(page, "roar", "set-up cell has not run")
        assert "Run > Run All Above Selected Cell" in said
        assert "NameError" not in said

        page.click(".jp-OutputPrompt, .jp-OutputArea", "set-up cell has not run")
        page.menu("Run", "Run All Above Selected Cell")
        run_check(page, "roar", "Not passed: roar")


def test_a_task_is_shown_rendered_though_jupyterlab_focuses_its_editor(page, lab, work):
    """JupyterLab does so whenever it reaches the address's cell before that has been rendered."""
    script = """new MutationObserver((_, observer) => {
        const editors = [...document.querySelectorAll(".jp-MarkdownCell .cm-content")];
        const editor = editors.find(each => each.textContent.includes("Repair roar"));
        editor?.focus();
        window.wasFocused = editor === document.activeElement;
        if (wasFocused) observer.disconnect();
    }).observe(document, {childList: true, subtree: true})"""
    toy.edit(layout.notebook_path(work, "02-second"), "roar", "def roar(text): return 'half'")
    with page.loading_with(script), lab():
        page.until(lambda: page.driver.execute_script("return wasFocused"), "the editor's focus")
        arrive_at(page, "Repair roar")


def test_an_emptied_exercise_gets_its_starter_back(page, lab, work):
    path = layout.notebook_path(work, "01-first")
    toy.edit(path, "shout", "")
    toy.edit(path, "yell", course.right("yell"))
    call = 'todevice.starter("shout")'
    with lab():
        page.run(cell(page, "todevice.setup()"))
        assert call in run_check(page, "shout", "Not answered yet")
        answer = page.all(f"{OPEN} .jp-CodeCell")[2]
        page.run(answer, call)
        page.find(".cm-content", "text.upper()  # ?", within=answer)
        page.press(COMMAND, "s")
        page.until(lambda: b"# ?" in path.read_bytes(), "the saved file")
        page.until(lambda: not page.all(".lm-TabBar-tab.jp-mod-dirty"), "the end of the save")
    saved = files.read_notebook(path)
    assert toy.cell(saved, "shout").source == course.starter("shout")
    assert toy.cell(saved, "yell").source == course.right("yell")


def test_the_manual_opens_rendered(page, lab):
    with lab():
        for link, page_name in (("cheat sheet", "cheat-sheet"), ("troubleshooting",) * 2):
            page.click(".lm-TabBar-tabLabel", "01-first.ipynb")
            page.click(f"{OPEN} a", link)
            title = (toy.ROOT / f"docs/{page_name}.md").read_text(encoding="utf-8").split("\n")[0]
            page.find(".jp-MarkdownViewer h1", title.removeprefix("# "))


def test_with_an_exchange_there_is_assignment_list_and_no_more(page, lab, root, work, tmp_path):
    exchange = tmp_path / "exchange"
    exchange.mkdir()
    stock.nbgrader(root, "generate_assignment", "01-first")
    stock.nbgrader(root, "release_assignment", "01-first", f"--Exchange.root={exchange}")
    with (work / layout.CONFIG).open("a", encoding="utf-8") as config:
        config.write(f"get_config().Exchange.root = {str(exchange)!r}\n")
    with lab():
        assert not page.all(".validate-button")
        page.click(".lm-MenuBar-itemLabel", "Nbgrader")
        page.find(".lm-Menu-itemLabel", "Assignment List")
        assert [x.text for x in page.all(".lm-Menu-itemLabel") if x.text] == ["Assignment List"]
        page.click(".lm-Menu-itemLabel", "Assignment List")
        page.click(".assignment-notebooks-link", "01-first")
        page.until(page.find(".assignment-notebooks a", "01-first").is_displayed, "the notebook")
        assert page.find("#nbgrader-assignment-list button", "Submit").is_displayed()
        assert not page.find("#nbgrader-assignment-list button", "Validate").is_displayed()
