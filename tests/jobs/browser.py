"""A report in headless Chromium."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = ["headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking", "hide-scrollbars"]


class Browser:
    def __init__(self):
        if not shutil.which("chromedriver"):
            pytest.skip("there is no chromedriver; scripts/install-packages check installs it")
        options = webdriver.ChromeOptions()
        for flag in FLAGS:
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, Service(shutil.which("chromedriver")))

    def resize(self, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, path, width=1100):
        self.resize(width)
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(path.as_uri())

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return "\n".join(element.text for element in self.all(selector))

    def complaints(self):
        """What the console has said, and every request that is not for the page's own data."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        urls = [request["request"]["url"] for request in sent if request.get("type") != "Document"]
        said = [entry["message"] for entry in self.driver.get_log("browser")]
        return said + [url for url in urls if not url.startswith("data:")]

    def screenshot(self, path, width):
        self.resize(width, self.run("return document.documentElement.scrollHeight"))
        self.driver.save_screenshot(path)
