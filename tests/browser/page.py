"""Headless Chromium, used as a person would: by mouse and keys, waiting for what the page shows."""

import os
import shutil
import sys
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser.server import PATIENCE_S

COMMAND = Keys.COMMAND if sys.platform == "darwin" else Keys.CONTROL
_BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
_FLAGS = [
    "--headless",
    "--window-size=1280,1000",
    "--disable-gpu",
    "--force-prefers-reduced-motion",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",  # offline
]
_NOT_YET = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


@contextmanager
def open_browser():
    driver = shutil.which("chromedriver")  # named, so that Selenium downloads nothing
    browser = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not driver or (not browser and sys.platform == "linux"):  # elsewhere the driver finds it
        stop = pytest.fail if os.getenv("TODEVICE_REQUIRE_BROWSER") else pytest.skip
        stop("needs Chromium or Chrome, and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser or ""
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
    for flag in [*_FLAGS, *(["--no-sandbox"] if is_root else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield Page(chrome)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def visit(self, server):
        self.driver.get(server.url(f"?token={server.token}"))
        self.find("#jp-MainMenu")
        self.until(lambda: not self.all("#jupyterlab-splash"), "the splash screen to go")

    @contextmanager
    def loading_with(self, script):
        """Run a script in each page that is loaded meanwhile, ahead of the page's own."""
        send = self.driver.execute_cdp_cmd
        added = send("Page.addScriptToEvaluateOnNewDocument", {"source": script})
        try:
            yield
        finally:
            send("Page.removeScriptToEvaluateOnNewDocument", added)

    def until(self, condition, what):
        wait = WebDriverWait(self.driver, PATIENCE_S, 0.2, _NOT_YET)
        try:
            return wait.until(lambda _: condition())
        except exceptions.TimeoutException:
            shown = self.all("body")[0].text
            raise AssertionError(f"Gave up waiting for {what}. The page says:\n{shown}") from None

    def all(self, selector, text="", within=None):
        script = """const [selector, text, within] = arguments;
            return [...(within || document).querySelectorAll(selector)]
                .filter(each => each.textContent.includes(text))"""
        return self.driver.execute_script(script, selector, text, within)

    def find(self, selector, text="", within=None):
        return self.until(lambda: self.all(selector, text, within), f"{selector} {text!r}")[0]

    def click(self, selector, text="", within=None):
        def clicked():
            for element in self.all(selector, text, within)[:1]:
                self.driver.execute_script("arguments[0].scrollIntoView({block:'center'})", element)
                element.click()
                return True

        self.until(clicked, f"a click on {selector} {text!r}")

    def menu(self, title, item):
        self.click(".lm-MenuBar-itemLabel", title)
        self.click(".lm-Menu-item:not(.lm-mod-disabled) .lm-Menu-itemLabel", item)

    def press(self, modifier, key):
        ActionChains(self.driver).key_down(modifier).send_keys(key).key_up(modifier).perform()

    def type_over(self, text):
        self.press(COMMAND, "a")
        ActionChains(self.driver).send_keys(text).perform()

    def cell(self, text):
        return self.find(".jp-CodeCell", text)

    def run(self, cell, typed=None):
        """Click into a cell, type over it if asked, run it, and give what it then shows."""
        if self.all(".jp-InputPlaceholder", within=cell):  # it is folded
            self.click(".jp-Placeholder-content", within=cell)
        prompt = self.find(".jp-InputPrompt", within=cell)
        before = prompt.get_property("textContent")
        self.click(".cm-line", within=cell)
        if typed:
            self.type_over(typed)
        self.press(Keys.SHIFT, Keys.ENTER)
        self.until(lambda: prompt.get_property("textContent") not in (before, "[*]:"), "the run")
        return self.output(cell)

    def output(self, cell):
        return self.find(".jp-OutputArea", within=cell).get_property("textContent")
