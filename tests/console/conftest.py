import pytest

from tests.console.browser import NO_BROWSER, Window, chromium, chromium_path


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip(NO_BROWSER)
    with chromium() as browser:
        yield browser


@pytest.fixture
def window(browser, platform):
    window = Window(browser, platform, reduced_motion="reduce")
    yield window
    window.context.close()
    assert window.faults == []
