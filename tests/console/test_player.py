"""Streams in hls.js: in the console, and pasted into a page of someone else's."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.console.visitor import press
from tests.storage.host import Host
from tests.support import require_program, wait_for

NAME = '"></iframe><img src=x> --> & 100%'
CAPTION = "1 < 2 & so on"
LOW, TOP = 64, 256
"""The rungs' widths."""
_STANDING = """JSON.stringify({
    time: video.currentTime, paused: video.paused, readyState: video.readyState,
    bufferedUntil: Array.from(video.buffered, (_, n) => video.buffered.end(n)),
    alert: document.querySelector("[role=alert]")?.textContent })"""


@pytest.fixture(scope="module")
def talk(browser, tmp_path_factory):
    """12 s of noise, which takes all the bits that a rung allows, with a tone and captions."""
    with browser.new_page() as page:
        codecs = 'video/mp4; codecs="avc1.640028,mp4a.40.2"'
        decodes = page.evaluate("codecs => MediaSource.isTypeSupported(codecs)", codecs)
    assert decodes, "this build of Chromium does not decode H.264 and AAC; Debian's does"
    folder = tmp_path_factory.mktemp("talk")
    (folder / "talk.srt").write_text(f"1\n00:00:00,000 --> 00:00:12,000\n{CAPTION}\n")
    arguments = (
        "-v error -f lavfi -i testsrc2=s=256x144:r=10:d=12,noise=alls=30:allf=t "
        "-f lavfi -i sine=d=12 -i talk.srt -preset ultrafast -c:s mov_text "
        "-metadata:s:s language=eng talk.mp4"
    )
    subprocess.run([require_program("ffmpeg"), *arguments.split()], cwd=folder, check=True)
    return folder / "talk.mp4"


def published(user, talk, workflow, slots):
    job_id = user.submit(workflow, talk, asset=NAME)

    def slots_now():
        return user.api.get("/v1/assets/-", params={"name": NAME}).json().get("slots", {})

    wait_for(lambda: slots_now().keys() == slots and user.job(job_id)["ended"], "the asset")
    return job_id


class Player:
    def __init__(self, page):
        self.page, self.frame = page, page.frame_locator("iframe")
        self.video = self.frame.get_by_label("The video")
        self.timeline = self.frame.get_by_label("Timeline")
        self.until("video.readyState >= video.HAVE_CURRENT_DATA")

    def read(self, expression):
        return self.video.evaluate(f"video => {expression}")

    def until(self, condition):
        try:
            wait_for(lambda: self.read(condition), condition)
        except AssertionError as error:
            error.add_note(f"The video stands at {self.read(_STANDING)}")
            raise

    def choose(self, menu, label):
        self.frame.get_by_label(menu, exact=True).select_option(label=label)

    def seek(self, seconds):
        self.timeline.fill(str(seconds))
        self.until(f"!video.seeking && Math.abs(video.currentTime - {seconds}) < 0.01")

    def shows(self, quality, width):
        """A paused video keeps its frame until it seeks."""
        self.choose("Quality", quality)
        self.until(f"!video.seeking && (video.videoWidth == {width} || !(video.currentTime = 0.5))")

    def play_to_the_end(self, rate):
        self.read(f"video.playbackRate = {rate}")
        press(self.frame, "Play")
        self.until("video.ended")
        assert self.read("video.currentTime") == pytest.approx(12.2, abs=0.1)
        assert self.read("video.webkitAudioDecodedByteCount") > 0
        expect(self.frame.get_by_role("alert")).to_have_count(0)

    def plays_and_seeks_across_joins(self):
        self.seek(9)
        self.seek(3)
        self.play_to_the_end(rate=8)
        # No gap from there on. What comes before it need not have been fetched.
        assert self.read("video.buffered.start(video.buffered.length - 1)") <= 3
        assert self.read("video.played.start(0)") < 4

    def previews_the_middle(self):
        """Tiles are 2 s apart, so that is the fourth."""
        width = self.timeline.bounding_box()["width"]
        self.timeline.hover(position={"x": width * 7 / 12, "y": 10})
        tile = self.frame.get_by_alt_text("Preview")
        expect(tile).to_have_css("object-position", "-480px 0px")
        wait_for(lambda: tile.evaluate("tile => tile.naturalWidth"), "the sheet")

    def drops_a_rung_on_a_weak_connection(self):
        network = self.page.context.new_cdp_session(self.page)
        network.send("Network.enable")
        network.send("Network.setCacheDisabled", {"cacheDisabled": True})
        self.seek(0.5)
        self.shows("36p", LOW)
        weak = {"latency": 0, "downloadThroughput": 400_000 / 8, "uploadThroughput": -1}
        network.send("Network.emulateNetworkConditions", {"offline": False, **weak})
        self.shows("144p", TOP)
        self.read(f"void (video.onresize = () => (video.narrowed ||= video.videoWidth == {LOW}))")
        with self.page.expect_request(re.compile(r"/36p-.*\.m4s$")):
            self.choose("Quality", "Auto")
            self.play_to_the_end(rate=2)
        assert self.read("video.narrowed")


def pasted(stranger, html):
    """Into a page on another site, in a browser that has never signed in."""
    page = stranger.context.new_page()
    with Host() as site:
        site.ranges = False
        url = site.add("talk", f"<!doctype html>{html}".encode()).replace("127.0.0.1", "localhost")
        page.goto(url)
    stranger.faults.remove(url)
    expect(page.locator("body > *")).to_have_count(1)
    expect(page.locator("iframe")).to_have_attribute("title", NAME)
    return page


def test_a_lecture_plays_on_its_pages_and_on_another_site(visit, user, talk):
    job_id = published(user, talk, "lecture", {"poster", "stream", "storyboard"})
    asked = []
    user.context.on("request", lambda request: asked.append(request.url))
    page = user.open("library")
    expect(page.locator(".assets img")).to_have_js_property("naturalWidth", TOP)
    assert not [url for url in asked if "hls" in url]

    page.goto(f"{user.stack.api_url}/#/job?id={job_id}")
    Player(page).previews_the_middle()
    page.get_by_role("link", name="Open in library").click()
    html = page.get_by_label("HTML").input_value()
    assert "expire" not in html
    player = Player(page)
    player.choose("Captions", "English")
    shown = "[...video.textTracks].find(each => each.mode == 'showing')"
    player.seek(1)
    player.until(f"{shown}?.activeCues?.[0]?.getCueAsHTML().textContent == {CAPTION!r}")
    player.shows("36p", LOW)

    theirs = Player(pasted(visit(), html))
    expect(theirs.video).to_have_attribute("poster", re.compile(r"\.jpg$"))
    theirs.previews_the_middle()
    theirs.plays_and_seeks_across_joins()

    user.api.delete("/v1/assets/-", params={"name": NAME}).raise_for_status()
    late = pasted(visit(), html).frame_locator("iframe")
    expect(late.get_by_role("alert")).to_have_text("This video is no longer available.")


def test_a_private_stream_plays_and_its_snippet_says_that_it_expires(visit, user, talk):
    published(user, talk, "paid", {"stream"})
    page = user.asset(NAME)
    expect(page.get_by_text("so its links expire")).to_be_visible()
    html = page.get_by_label("HTML").input_value()
    assert html.startswith("<!-- These links expire.")
    Player(pasted(visit(), html)).plays_and_seeks_across_joins()


@pytest.mark.slow
@pytest.mark.parametrize("workflow", ["streaming", "paid"])
def test_it_drops_a_rung_on_a_weak_connection_and_plays_on(user, talk, workflow):
    published(user, talk, workflow, {"stream"})
    Player(user.asset(NAME)).drops_a_rung_on_a_weak_connection()
