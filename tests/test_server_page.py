"""The page, in Chromium, whose microphone plays a file."""

import base64
import os
import shutil

import numpy as np
import pytest
from media import write_audio
from selenium import webdriver
from selenium.webdriver.support.select import Select
from serving import MODEL, serving, wait_until
from tones import FRAME, RATE

from harken.server.options import Access

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
]
DROP = """
const files = new DataTransfer();
const bytes = Uint8Array.from(atob(arguments[0]), (letter) => letter.charCodeAt(0));
files.items.add(new File([bytes], arguments[1]));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer: files, bubbles: true }));
"""


def open_browser(microphone):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the path")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*FLAGS, *as_root, f"--use-file-for-fake-audio-capture={microphone}"]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """It says "go left" over and over. The tones are long, as its frames are not the model's."""
    frames = MODEL.play(["go left", 0.32])[0].reshape(-1, FRAME)
    path = tmp_path_factory.mktemp("page") / "microphone.wav"
    with open_browser(write_audio(path, np.repeat(frames, 6, axis=0).ravel(), RATE)) as browser:
        yield browser


def on(browser, name):
    return browser.find_element("id", name)


def test_the_microphone_gives_live_text_at_the_chosen_latency(browser):
    with serving() as server:
        browser.get(server.url)
        wait_until(on(browser, "listen").is_enabled)
        Select(on(browser, "latency")).select_by_value("160")
        on(browser, "listen").click()
        wait_until(lambda: "go" in on(browser, "partial").text)
        assert [session.chunk_seconds for session in server.service.live] == [0.16]
        wait_until(lambda: "go left" in on(browser, "finals").text)
        on(browser, "listen").click()
        wait_until(on(browser, "choose").is_enabled)
        assert (on(browser, "partial").text, on(browser, "status").text) == ("", "")
        wait_until(lambda: server.metric("final_delay_seconds_count") == 1)
    assert not browser.get_log("browser")  # The page's policy would report an outside asset here.


def test_it_asks_for_the_key_and_transcribes_files(browser, tmp_path):
    MODEL.record(tmp_path / "a.wav", ["stop", 62, "right"])
    with serving(access=Access(api_key="a&b")) as server:
        browser.get(server.url)
        wait_until(on(browser, "key").is_displayed)
        on(browser, "key").send_keys("a&b\n")
        wait_until(on(browser, "choose").is_enabled)
        on(browser, "file").send_keys(str(tmp_path / "a.wav"))
        wait_until(lambda: on(browser, "status").text == "a.wav")
        assert on(browser, "finals").text.split() == ["0:00", "stop", "1:02", "right"]
        MODEL.record(tmp_path / "b.wav", ["left"])
        data = base64.b64encode((tmp_path / "b.wav").read_bytes()).decode()
        browser.execute_script(DROP, data, "<b>b</b>.wav")
        wait_until(lambda: on(browser, "status").text == "<b>b</b>.wav")
        assert on(browser, "finals").text.split() == ["0:00", "left"]
        browser.execute_script(DROP, "anVuaw==", "junk.wav")
        wait_until(lambda: "cannot be decoded" in on(browser, "status").text)
        on(browser, "listen").click()
        wait_until(lambda: on(browser, "status").text.startswith("Listening"))
    wait_until(on(browser, "choose").is_enabled)
