import itertools

import pytest

import gaintree as gt
from tests.report.browsing import launch_chromium, load_page
from tests.tables import load_bundled


@pytest.fixture(scope="session")
def penguins():
    X, y = load_bundled("penguins")
    return gt.TreeClassifier().fit(X, y), X, y


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a report and opens it. The test fails if the page logs or requests anything."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    trouble, numbers = [], itertools.count()
    page.set_default_timeout(20_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on(
        "request", lambda requests: requests.is_navigation_request() or trouble.append(requests.url)
    )

    def open_report(model, X, y, cv=0, **options):
        path = tmp_path / f"{next(numbers)}.html"
        model.report(X, y, path, cv=cv, **options)
        return load_page(page, path)

    yield open_report
    page.close()
    assert trouble == []
