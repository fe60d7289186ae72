import os
import shutil
from pathlib import Path

import pytest

from hf_vlaug import audit

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- =1+1 {{ 7 * 7 }}'


@pytest.fixture
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromedriver on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_ten_thousand_rows_can_be_paged_searched_and_filtered(cli, write_results, browser):
    rows = [(f"Soup {n} was great.", n % 2, f"Soup {n} was fine." if n % 4 else None, n % 4 > 0) for n in range(9999)]
    rows = [(text, label, edited, int(edits)) for text, label, edited, edits in rows]
    write_results("<b>.jsonl", [*rows, (f"{HOSTILE} cold", 0, f"{HOSTILE} warm", 1)])
    assert cli("compare", "<b>.jsonl", "--report=page.html", "--label-names", "<i>bad", "good")[0] == 0
    browser.get(Path("page.html").resolve().as_uri())

    def find(selector):
        return browser.find_elements("css selector", selector)

    def text(selector):
        return find(selector)[0].text

    assert (text("#count"), len(find("#examples li"))) == ("10000 of 10000", 100)
    assert "Accuracy under attack 25.0%" in text("#summary")
    find("#next")[0].click()
    assert text("#examples li").startswith("Row 101 ")

    find('#outcome option[value="success"]')[0].click()
    find('#label option[value="<i>bad"]')[0].click()
    assert text("#count") == "2501 of 10000"
    find("#search")[0].send_keys("SOUP 9998 was FINE")
    assert (text("#count"), text("del"), text("ins")) == ("1 of 10000", "great", "fine")

    find("#search")[0].clear()
    find("#search")[0].send_keys("onerror")
    assert HOSTILE in text("#examples")
    assert not find("img, b, i")
    assert browser.title == "Robustness report"
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_an_audit_of_150_classes_fits_a_phone(browser, tmp_path):
    labels = {f"Where is my parcel number {n}, {HOSTILE}": f"a_rather_long_name_of_intent_{n}" for n in range(150)}
    names = list(labels.values())

    def predict(texts):
        return [labels.get(text, names[0]) for text in texts]

    rows, options = (
        {"text": list(labels), "label": names},
        {"class_names": names, "tests": ["typos"], "progress": False},
    )
    baseline = audit(lambda texts: names[:1] * len(texts), rows, **options)
    audit(predict, rows, baseline=baseline, **options).save_report(tmp_path / "page.html")
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get((tmp_path / "page.html").as_uri())

    def shown(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())", selector
        )

    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert shown("h1")[0].text == "The model breaks under typos."
    assert [len(shown(part)) for part in (".bar", "#classes tbody tr", "#examples li", "dl", "img")] == [
        4,
        10,
        10,
        0,
        0,
    ]
    gap = "const e = document.querySelector('del'), [a, b] = [e, e.nextSibling].map(e => e.getBoundingClientRect());"
    assert browser.execute_script(f"{gap} return b.left - a.right > 3 || b.top > a.top")
    assert browser.get_log("browser") == []
