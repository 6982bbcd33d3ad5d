"""What the tests in Chromium share. CONSOLE_SHOTS names a folder to keep screenshots in."""

import os
import shutil
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urljoin

import uvicorn
from playwright.sync_api import expect, sync_playwright
from server_kit import listening
from starlette.applications import Starlette
from starlette.routing import Mount

from handoffgraph import InMemorySaver
from handoffgraph.demo import Shop, desk
from handoffgraph.server import Identity, create_app

# For each context, Chromium starts renderers for its own address bar, and a spare one. They cost
# as much as the test.
_UNSEEN = """WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup InitialWebUI
PreloadTopChromeWebUI SpareRendererForSitePerProcess"""
# Playwright turns these off with the same flag, of which only the last counts.
_UNWANTED = """AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades
HttpsFirstBalancedModeAutoEnable LensOverlay MediaRouter PaintHolding ThirdPartyStoragePartitioning
AvoidCorsURLLoaderRestartOnRedirect OptimizationHints NetworkTimeServiceQuerying AimEnabled
PreconnectToSearch Translate"""
FLAGS = [
    "--disable-features=" + ",".join([*_UNSEEN.split(), *_UNWANTED.split()]),
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b>&amp;/#?'
SCREENS = {"320": (320, 640), "390": (390, 844), "desktop": (1280, 940)}
PATIENCE = 45
"""Seconds to wait for a condition. Only a test that fails waits so long."""


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Install chromium, and put it on PATH."
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


class Site:
    """Serves an agent under a prefix, and opens pages on it.

    `people` has the identity for each token. A page with no token may name one in the cookie `who`.
    """

    def __init__(self, browser, stack):
        self.browser = browser
        self.stack = stack
        self.saver = InMemorySaver()
        self.shop = Shop()
        self.faults = []
        self.people = {
            "lead": Identity("maya@example.com", "operator", self.shop),
            "ann": Identity("ann", "user", self.shop),
            "bob": Identity("bob", "user", self.shop),
        }

    def identify(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.people.get(token or request.cookies.get("who"))

    def serve(self, agent, port=0, **options):
        """Return a function that stops the server. `options` are those of `create_app`."""
        options.setdefault("thread_context", lambda thread: self.shop)
        app = create_app(agent, self.saver, authenticate=self.identify, **options)
        listener = self.stack.enter_context(listening(port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/help/"
        config = uvicorn.Config(Starlette(routes=[Mount("/help", app)]), log_level="error")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop():
            server.should_exit = True
            thread.join(10)

        return self.stack.callback(stop)

    def page(self, **options):
        """Return a blank page on a device of its own. `options` are those of `new_context`."""
        options.setdefault("viewport", {"width": 1280, "height": 940})
        options.setdefault("reduced_motion", "reduce")  # with no GPU, a pulsing dot is costly
        page = self.stack.enter_context(self.browser.new_context(**options)).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.faults.append(error.stack or error))
        ours = (self.url, "blob:" + urljoin(self.url, "/"))
        page.on("request", lambda r: r.url.startswith(ours) or self.faults.append(r.url))
        return page

    def open(self, token, view=None, *, at="", **options):
        """Return a page, signed in. `view` names a link to follow, and `at` is a `#` address."""
        page = self.page(**options)
        page.goto(f"{self.url}#token={token}&{at}")
        if view:
            page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()
        return page

    def ask(self, thread, text="Refund order 17"):
        chat = desk.chat(thread, self.saver, context=self.shop)
        chat.send(text)
        return chat


@contextmanager
def site_on(browser):
    """Give a site, and fail if a page raised an error or asked another host for anything."""
    with ExitStack() as stack:
        yield (site := Site(browser, stack))
    assert site.faults == [], site.faults


def write(page, text):
    page.get_by_role("textbox", name="Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    """Press a button as one who went to it by keyboard, so that it is no second tap."""
    button = page.get_by_role("button", name=name, exact=True)
    expect(button).to_be_enabled()
    page.keyboard.press("Shift")
    button.press("Enter")


def shoot(page, name):
    """Keep pictures of the page on each screen and in each theme, if they are asked for."""
    folder = os.environ.get("CONSOLE_SHOTS")
    if not folder:
        return
    before = page.viewport_size
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{name}-{screen}-{scheme}.png"))
    page.set_viewport_size(before)


def stop_clock(page):
    """Make the page's time stand still, until `page.clock.run_for` moves it."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def centre(control):
    """Return where a control is, for taps that do not wait for it as `click` does."""
    expect(control).to_be_visible()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
