"""Fixtures for the tests in Chromium. Only those import Playwright."""

import pytest


@pytest.fixture(scope="module")
def browser():
    from browser_kit import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def site(browser):
    from browser_kit import site_on

    with site_on(browser) as made:
        yield made
