"""Chromium and Firefox behind one small interface. Neither can look up a host."""

import os
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from support import program, wait_until

BROWSERS = ("chromium", "firefox")
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
_AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")
_NOTE_PROBLEMS = """() => {
    window.problems = [];
    addEventListener("error", (event) => problems.push(event.message));
    addEventListener("securitypolicyviolation", (event) => problems.push(`refused ${event.blockedURI}`));
}"""


def _chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program("chromium", "google-chrome"), True
    flags = ["headless", "disable-gpu", "disable-quic", "disable-component-update", "disable-dev-shm-usage"]
    flags += ["disable-background-networking", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def _firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    for name, value in {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}.items():
        options.set_preference(name, value)
    driver = program("geckodriver", str(Path(sys.prefix, "tools/bin/geckodriver")))
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


class Browser:
    def __init__(self, name):
        self.driver = {"chromium": _chromium, "firefox": _firefox}[name]()
        self.driver.script.pin(_NOTE_PROBLEMS)
        self.run, self.viewport = self.driver.execute_script, None

    def resize(self, viewport):
        if viewport != self.viewport:
            self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
            self.viewport = viewport

    def open(self, file, fragment=""):
        """Afresh, as someone who was sent the address would."""
        self.driver.get("about:blank")
        self.driver.get(Path(file).absolute().as_uri() + fragment)
        return self

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are rendered."""
        script = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return self.run(f"{script}.map((e) => e.textContent.trim())", selector)

    def click(self, selector):
        found = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", found)
        found.click()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)

    def press(self, key):
        webdriver.ActionChains(self.driver).send_keys(key).perform()

    def box(self, selector):
        """Where the element is on the screen."""
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def wait_for(self, expression):
        wait_until(lambda: self.run(f"return Boolean({expression})"), 30)

    @property
    def fragment(self):
        return self.run("return location.hash")

    def accessibility_faults(self):
        if not _AXE.is_file():
            (pytest.fail if os.environ.get("TIR_TEST_NEEDS_PROGRAMS") else pytest.skip)("axe-core is not installed")
        self.run(f"if (!window.axe) {{ {_AXE.read_text()} }}")
        found = self.run("return axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
        return [(fault["id"], fault["impact"], fault["nodes"][0]["html"][:200]) for fault in found]
