"""Headless browsers, and a page in one as its reader meets it."""

import os
import re
import shutil
import time

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select


def chromium(options):
    unused = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")
    for flag in (
        *(f"--disable-{feature}" for feature in unused),
        *(["--no-sandbox"] if os.name == "posix" and os.geteuid() == 0 else []),
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(flag)


def firefox(options):
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.disabled", True)


# Selenium's name for each, its programs, and what keeps it from reaching beyond 127.0.0.1.
BROWSERS = {
    "chromium": ("Chrome", "chromium", "chromedriver", chromium),
    "firefox": ("Firefox", "firefox-esr", "geckodriver", firefox),
}
# Runs before each page's own script. It notes faults, and has the live page refresh more often.
WATCH = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(`${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
  const wait = setTimeout;
  window.setTimeout = (action, ms) => wait(action, ms === 2000 ? 200 : ms);
}"""


@pytest.fixture(
    scope="session", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def browser(request):
    """It is headless, and takes the tests' own TLS certificates."""
    kind, *programs, confine = BROWSERS[request.param]
    program, driver = found = [shutil.which(name) for name in programs]
    if None in found:
        pytest.skip(f"{' and '.join(programs)} must be on the PATH")
    options = getattr(webdriver, f"{kind}Options")()
    options.binary_location = program
    options.accept_insecure_certs = options.enable_bidi = True
    options.add_argument("--headless")
    confine(options)
    service = getattr(webdriver, f"{kind}Service")(driver)
    with getattr(webdriver, kind)(options=options, service=service) as started:
        started.script.add_preload_script(WATCH)
        yield started


class Page:
    """What a reader sees and does. Parts are named by CSS selectors."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url):
        self.driver.get(str(url))

    def resize(self, width, height):
        size = {"width": width, "height": height}
        tab = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=tab, viewport=size)
        self.until(lambda: self.run("return innerWidth"), width)

    def each(self, selector, expression):
        """The value of a JavaScript expression in `it`, for each part that is visible."""
        parts = "[...document.querySelectorAll(arguments[0])].filter((it) => it.checkVisibility())"
        return self.run(f"return {parts}.map((it) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "it.innerText ?? it.textContent")

    def text(self, selector):
        return " ".join(self.texts(selector))

    def numbers(self, selector):
        """Those in its text, but for dates."""
        text = re.sub(r"\d{4}-\d\d-\d\d", "", self.text(selector))
        return [float(word) for word in re.findall(r"(?<![\w+])-?\d+\.?\d*", text)]

    def until(self, find, expected=True):
        """The limit only keeps a broken test from hanging."""
        deadline = time.monotonic() + 60
        while (found := find()) != expected:
            assert time.monotonic() < deadline, f"{found!r}, on a page of:\n{self.text('body')}"
            time.sleep(0.05)

    def shows(self, selector, *words):
        self.until(lambda: [own for own in words if own not in self.text(selector)], [])

    def type(self, selector, text, enter=False):
        field = self._part(selector)
        field.clear()
        field.send_keys(text, *[Keys.ENTER] * enter)

    def choose(self, selector, label):
        Select(self._part(selector)).select_by_visible_text(label)

    def click(self, selector, across=0.5, down=0.5):
        """At these shares of its sides, on whatever lies on top there."""
        self.until(lambda: self.each(selector, "it.complete !== false")[:1], [True])
        box = "(it.scrollIntoView({block: 'center'}), it.getBoundingClientRect().toJSON())"
        first = self.run(f"const it = document.querySelector(arguments[0]); return {box}", selector)
        spot = first["x"] + across * first["width"], first["y"] + down * first["height"]
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*map(round, spot)).click()
        actions.perform()

    def in_view(self, selector):
        within = "(({top, bottom}) => top > -1 && bottom < innerHeight + 1)"
        return self.each(selector, f"{within}(it.getBoundingClientRect())") == [True]

    def assert_fits_a_phone(self):
        """Nothing is too wide, a thumb can hit each control, and no line breaks in a number."""
        self.resize(390, 844)
        self.until(lambda: self.run("return document.documentElement.scrollWidth <= 390"))
        sides = "Math.min(it.offsetWidth, it.offsetHeight)"
        assert min(self.each("input, select, button, summary", sides)) >= 44
        broken = """[...it.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE)
          .flatMap((node) => [...node.data.matchAll(/-?\\d[\\d.,e-]*\\d/g)].filter((found) => {
            const range = new Range();
            range.setStart(node, found.index);
            range.setEnd(node, found.index + found[0].length);
            return new Set([...range.getClientRects()].map(({top}) => top)).size > 1;
          }).map(String))"""
        assert not [own for own in self.each("body :not(.text *)", broken) if own]

    def _part(self, selector):
        self.until(lambda: bool(self.texts(selector)))
        return self.driver.find_element("css selector", selector)


@pytest.fixture
def page(browser):
    """A desktop's page, on which no script may fail."""
    page = Page(browser)
    page.resize(1250, 760)
    yield page
    faults = page.run("return window.faults")
    page.open("about:blank")
    assert not faults
