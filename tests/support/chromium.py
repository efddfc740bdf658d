"""A real Chromium, or Firefox if FAIRWATCH_TEST_BROWSER says so.

Any console error or request to another host fails a test.
"""

import os
import shutil
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
import pytest_asyncio

# By engine: Debian's program, and options under which none of its own traffic leaves the machine.
ENGINES = {
    "chromium": (
        "chromium",
        {"args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]},
    ),
    "firefox": (
        "firefox-esr",
        {
            # Over WebDriver BiDi, which needs no build of Playwright's own.
            "channel": "moz-firefox",
            "firefox_user_prefs": {
                "network.dns.disabled": True,
                "network.trr.mode": 5,
                "network.proxy.type": 0,
                "network.captive-portal-service.enabled": False,
                "network.connectivity-service.enabled": False,
                "app.update.disabledForTesting": True,
                "datareporting.policy.dataSubmissionEnabled": False,
                "toolkit.telemetry.enabled": False,
                # Playwright loses track of a page that was kept whole for Back.
                "browser.sessionhistory.max_total_viewers": 0,
                # Starting a process for each page would be most of the cost.
                "fission.autostart": False,
                "dom.ipc.processPrelaunch.enabled": False,
                "dom.ipc.keepProcessesAlive.web": 1,
            },
        },
    ),
}
MARKS = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("browser")]
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def engine():
    return os.environ.get("FAIRWATCH_TEST_BROWSER", "chromium")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(engine):
    playwright = pytest.importorskip("playwright.async_api")
    program, options = ENGINES[engine]
    if (path := shutil.which(program)) is None:
        pytest.skip(f"needs Debian's {program} on PATH")
    async with playwright.async_playwright() as driver:
        launched = await driver[engine].launch(executable_path=path, **options)
        yield launched
        await launched.close()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    opened = await browser.new_page(viewport=PHONE)
    opened.set_default_timeout(60_000)
    errors, hosts = [], set()
    opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
    opened.on("pageerror", lambda error: errors.append(error.message))
    opened.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield opened
    await opened.close()
    # A live page goes on asking for a moment after its test has stopped the server.
    assert [each for each in errors if "net::ERR_" not in str(each)] == []
    assert hosts == {"127.0.0.1"}


async def assert_usable(page):
    """axe finds no fault, and nothing is wider than the phone."""
    axe = pytest.importorskip("axe_playwright_python.async_playwright")
    violations = (await axe.Axe().run(page)).response["violations"]
    found = [(each["id"], each["nodes"][0]["html"]) for each in violations]
    assert found == [], (page.url, found)
    await assert_fits(page)


async def assert_fits(page):
    """Firefox takes its scroll bar out of the width."""
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url


async def rederive(page, url):
    """Return the browser's conclusion, and the steps that failed."""
    await page.goto(url)
    await page.get_by_role("button", name="Re-derive in my browser").click()
    conclusion = await page.locator("[data-result]").get_attribute("data-result")
    return conclusion, await page.locator("#rederive .failed [data-check]").all_inner_texts()


@dataclass
class Judged:
    """One round as each judge sees it. The mappings give each check's status."""

    round: str
    verdict: str
    python: dict
    conclusion: str
    browser: dict

    def disagreements(self):
        found = [
            check
            for check, status in self.browser.items()
            if status not in ("not_run", self.python.get(check))
        ]
        verdicts = {"passed": ("verified", "void"), "failed": ("mismatch",)}.get(self.conclusion)
        return found + ["the verdict"] * bool(verdicts and self.verdict not in verdicts)


_JUDGE_PAGES = """async (paths) => {
  const { judge } = await import(new URL("judge.js", document.querySelector("script").src));
  const statuses = (checks) => Object.fromEntries(checks.map((each) => [each.check, each.status]));
  const judged = [];
  for (const path of paths) {
    const html = await (await fetch(path)).text();
    const panel = new DOMParser().parseFromString(html, "text/html").querySelector("#rederive");
    const { steps, status } = await judge(JSON.parse(panel.dataset.round));
    const { verdict, checks } = await (await fetch(`/api/v1${path}`)).json();
    judged.push([path, verdict, statuses(checks), status, statuses(steps)]);
  }
  return judged;
}"""


async def judge_every_round(page, site):
    """Run the browser's judge on what each closed round's page gives it."""
    listed = await site.json("/api/v1/rounds?limit=1000")
    assert listed["next"] is None
    closed = (each for each in listed["rounds"] if each["close_slot"] is not None)
    await page.goto(f"{site.url}/about")
    paths = [f"/rounds/{each['game']}/{each['round']}" for each in closed]
    return [Judged(*each) for each in await page.evaluate(_JUDGE_PAGES, paths)]
