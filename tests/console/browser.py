"""Real Chromium, signed in through `wakeline console`."""

import os
import re
import shutil
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.support.cli_runner import Shell
from wakeline_console.web.security_headers import new_private_host

NO_BROWSER = "Chromium is not on PATH. Install it, or name it in CHROMIUM."
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_TIMEOUT_MS = 60_000
_THIS_MACHINE = re.compile(r"http://(127\.0\.0\.1|localhost|wakeline-\w+\.localhost):")


def chromium_path():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next((path for name in names if name and (path := shutil.which(name))), None)


@contextmanager
def chromium():
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET)
        yield browser
        browser.close()


def console_url(platform):
    return platform.status().services["console"].http


def behind_a_proxy(tenant, user="admin", role="operator", url=None):
    """An HTTP client whose every request carries the user's token."""
    headers = {"x-forwarded-access-token": tenant.token(user, role)}
    return httpx.Client(base_url=url or console_url(tenant.platform), headers=headers, trust_env=False, timeout=60)


class Window:
    """One person's browser. It keeps every error, dialog and request to another host that a page causes."""

    def __init__(self, browser, platform, **options):
        self.platform, self.faults = platform, []
        # A signed-in browser is on a host name of its own. Choosing it here lets a test open pages by their path.
        self._host = new_private_host()
        self.context = browser.new_context(base_url=self._on_own_host(console_url(platform)), **options)
        self.context.set_default_timeout(_TIMEOUT_MS)
        self.page = page = self.context.new_page()
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda sent: _THIS_MACHINE.match(sent.url) or self.faults.append(sent.url))
        page.on("dialog", self._answer)

    def sign_in(self, tenant, user="admin", role="operator", at="/"):
        link = Shell(self.platform).json("console", at, "--tenant", tenant.name, "--user", user, "--role", role)
        self.page.goto(self._on_own_host(link["url"]))
        return self.page

    def get(self, url):
        """A request with the browser's cookies. Playwright's own cannot resolve the browser's host name."""
        console = console_url(self.platform)
        own = self._on_own_host(console)
        cookies = "; ".join(f"{each['name']}={each['value']}" for each in self.context.cookies(own))
        headers = {"host": own.removeprefix("http://"), "cookie": cookies}
        return httpx.get(console + url.removeprefix(own), headers=headers, trust_env=False, timeout=60)

    def _on_own_host(self, url):
        return url.replace("127.0.0.1", self._host, 1)

    def refusals(self):
        """Takes away the statuses that Chromium logged as errors, for a test that expects them."""
        refused = [fault for fault in self.faults if fault.startswith("Failed to load resource: the server responded")]
        self.faults[:] = [fault for fault in self.faults if fault not in refused]
        return [int(fault.split("status of ")[1][:3]) for fault in refused]

    def _answer(self, dialog):
        if dialog.type != "confirm":
            self.faults.append(f"A page opened a dialog: {dialog.message}")
        dialog.accept()
