"""Clicks through the live view of a run against hostile.c, and then its report, in Chromium.

Usage: browse.py URL MIDFUZZ, in the run's campaign folder. With MIDFUZZ_SCREENSHOTS, it keeps pictures in that folder.
"""

import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

try:
    from selenium import webdriver
    from selenium.common.exceptions import ElementNotInteractableException, StaleElementReferenceException
    from selenium.webdriver.common.by import By
    from selenium.webdriver.support.ui import Select, WebDriverWait
except ImportError as error:
    sys.exit(f"{error}: run scripts/install-packages, and put target/python/bin first in PATH")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def start():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        sys.exit("the test needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def until(condition):
    # The page of progress replaces its content as the run goes on.
    passing = [StaleElementReferenceException, ElementNotInteractableException]
    return WebDriverWait(browser, 300, 0.05, passing).until(lambda _: condition())


def find(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def text(selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def follow(selector, part_of_address):
    until(lambda: part_of_address in browser.current_url or find(selector).click())
    until(lambda: browser.execute_script("return document.readyState") == "complete")


def is_in_view(selector):
    top = browser.execute_script("return document.querySelector(arguments[0]).getBoundingClientRect().top", selector)
    return -1 <= top < browser.execute_script("return innerHeight")


def look(width, scheme):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def keep(name, content):
    if folder := os.environ.get("MIDFUZZ_SCREENSHOTS"):
        Path(folder, name).write_bytes(content())


def check(name):
    """The page shows the target's markup as text, fits a phone, and follows the reader's scheme."""
    strays = "img, iframe, svg[onload], body script, body > style, [href^=javascript], [onerror]"
    assert browser.execute_script("return [window.owned, document.querySelector(arguments[0])]", strays) == [None, None]
    errors = [entry for entry in browser.get_log("browser") if "favicon" not in entry["message"]]
    assert not errors, errors
    backgrounds = []
    for width, scheme in [(380, "dark"), (1100, "light")]:
        look(width, scheme)
        script = "return [document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]"
        wide, background = browser.execute_script(script)
        assert wide <= width, f"{name} is {wide} wide in a window of {width}"
        backgrounds.append(background)
        keep(f"{name}-{scheme}.png", browser.get_screenshot_as_png)
    assert backgrounds[0] != backgrounds[1]


def live_view(url):
    browser.get(url)
    browser.execute_script("window.unreloaded = true")
    until(lambda: text("#stage") == "RUNNING" and text("#cases-pass b") != "0")
    passed = text("#cases-pass b")
    until(lambda: text("#cases-pass b") != passed)
    assert "No finding so far" in text("h1")
    os.remove("mended")
    until(lambda: "take_word" in text(".findings"))
    assert browser.execute_script("return window.unreloaded")
    check("progress")

    follow(".findings a", "/findings/F1")
    assert "CWE-617" in text("article") and "<script>window.owned=1</script>" in text("article")
    check("finding")
    follow("a[href='/cases?finding=F1']", "/cases?finding")
    follow("tbody a", "/cases/")
    assert "fail" in text("h1") and "</pre></td></title>" in text(".sequence") and "SAY" in text(".sequence .edited")
    check("failed-case")

    find("nav a[href='/cases']").click()
    until(lambda: text("h1") == "Cases")
    Select(find("select")).select_by_value("pass")
    find("input[name=message]").send_keys('"><img src=x>')
    follow("#filter", "message=")
    assert "No case fits" in text("main") and find("input[name=message]").get_attribute("value") == '"><img src=x>'
    check("no-cases")
    find("input[name=message]").clear()
    find("input[name=message]").send_keys("say")
    follow("#filter", "message=say")
    assert {tag.text for tag in browser.find_elements(By.CSS_SELECTOR, "tbody .tag")[:10]} == {"pass"}
    check("cases")
    follow("tbody a", "/cases/")
    assert "HELLO" in text(".sequence") and "SAY" in text(".sequence .edited") and text("mark.changed")
    follow("nav a[href='/report']", "/report")
    assert "Executive summary" in text("main")


def report(midfuzz):
    subprocess.run([midfuzz, "report", "run", "-o", "report.html"], check=True)
    browser.get(Path("report.html").absolute().as_uri())
    check("report")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    dangling = "return [...document.links].map(it => it.hash).filter(it => !document.getElementById(it.slice(1)))"
    assert browser.execute_script(dangling) == []
    for link in browser.find_elements(By.CSS_SELECTOR, "header nav a"):
        link.click()
        assert is_in_view(link.get_dom_attribute("href")), link.text
    find("#requirements a[href='#F1']").click()
    assert is_in_view("#F1") and "not met" in text("#requirements")
    assert not find("#F1 details pre").is_displayed()
    find("#F1 summary").click()
    assert "<script>window.owned=1</script>" in text("#F1 details pre")
    assert "SAY" in find(".chart svg").text and find(".chart .broken") and find(".chart .state.unreached")
    check("opened")

    # What is folded on the screen is printed.
    height = "return document.querySelector('#F1 details').offsetHeight"
    find("#F1 summary").click()
    folded = browser.execute_script(height)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert browser.execute_script(height) > folded + 30
    pdf = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", {})["data"])
    assert pdf.startswith(b"%PDF") and pdf.count(b"/Type /Page\n") > 1
    keep("report.pdf", lambda: pdf)


with start() as browser:
    look(1100, "light")
    live_view(sys.argv[1])
    report(sys.argv[2])
