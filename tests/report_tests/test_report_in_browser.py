"""The HTML report, as a reader meets it in headless Chromium."""

import shutil

import numpy as np
import pytest
from synthetic_results import cell, full_run, hostile_run, other_failure, run, value_failure
from test_where_it_is_wrong import spoilt_product

from opconform.reports.html.render import render_html
from opconform.reports.records import Column
from opconform.spec.registry import all_kernels

pytestmark = pytest.mark.browser
playwright = pytest.importorskip(
    "playwright.sync_api", reason="playwright is not installed. `nox -s slow` runs it"
)
expect = playwright.expect
expect.set_options(timeout=60_000)  # a busy machine is no failure

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
FAILED = "torch/cpu/kron/random/float32"
LOOSE = {"known": "16-bit steps", "precision": "stepwise"}
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        pytest.skip(f"there is no browser on PATH: looked for {', '.join(names)}")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=executable, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report. The test fails if the page logs anything, or asks for anything else."""
    complaints, contexts = [], []

    def open_page(html, anchor="", **options):
        path = tmp_path / "report.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or complaints.append(r.url))
        page.goto(f"{path.as_uri()}#{anchor}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="module")
def runs():
    kernels = ["kron", "concat", "softmax", "prod_grad", "prod_grad.legacy"]
    reason = "an empty axis is mishandled"
    crash = other_failure("crash", "ended", known=reason, signal="SIGABRT", stderr="last words")
    raised = other_failure("raised", "no", known=reason)
    lax = other_failure("accepted_invalid", "returned", known="it trusts its caller")
    return [
        run(
            *(cell(f"{kernel}/random/float32", strain=0.25) for kernel in kernels),
            cell(FAILED, "fail", value_failure(layout="column_major")),
            cell("torch/cpu/concat/random/float32"),
            cell("torch/cpu/concat/invalid_axis/float32", "known", lax),
            cell("torch/cpu/softmax/random/float16", "known", value_failure(**LOOSE), strain=3.5),
            cell("torch/cpu/prod_grad/empty/float32", "known", raised),
            cell("torch/cpu/prod_grad/empty/int8", "known", crash),
            columns=[
                Column("numpy", "cpu", "numpy", "2.0", native=["kron"]),
                Column("torch", "cpu", "torch", "2.9"),
                Column("cupy", "cuda", absent="no CUDA driver"),
            ],
        ),
        *(run(cell("paddle/cpu/kron/random/float32"), version=v) for v in ("2.6", "3.3")),
    ]


@pytest.fixture(scope="module")
def report(runs):
    return render_html(runs)


def by_id(page, anchor):
    return page.locator(f'[id="{anchor}"]')


def shown_kernels(page):
    rows = page.locator("tr[data-kernel]:visible")
    return rows.evaluate_all("rows => rows.map(row => row.dataset.kernel)")


def shown_columns(page):
    return page.locator(".matrix thead b:visible").all_inner_texts()


def boxes(page, kernel):
    return page.locator(f'tr[data-kernel="{kernel}"] td')


def test_the_first_screen_has_the_verdict_the_matrix_and_its_key(visit, report):
    page = visit(report)
    expect(page.locator("h1")).to_have_text("✗Found 1 new defect and 3 known ones.")
    expect(page.locator(".matrix thead th").nth(3)).to_contain_text("not run")
    expect(page.locator(".totals td")).to_have_text(["5 of 5", "0 of 4", "none", *["1 of 1"] * 2])
    expect(boxes(page, "kron")).to_have_text(["✓ 1", "✗ 1", "○", "✓ 1", "✓ 1"])
    torch = [boxes(page, kernel).nth(1) for kernel in ("kron", "softmax", "prod_grad", "concat")]
    assert [box.inner_text() for box in torch] == ["✗ 1", "✗ 1", "✸ 1", "△ 1"]
    assert [box.get_attribute("title") for box in torch[:2]] == ["new defect", "known defect"]
    key, matrix = (page.locator(name).bounding_box() for name in (".key", ".matrix"))
    assert key["x"] > matrix["x"] + matrix["width"] and abs(key["y"] - matrix["y"]) < 5
    expect(page.locator('[data-family^="Softmax"] [data-kernel]')).to_have_count(1)
    page.locator(".matrix thead a").nth(2).click()
    expect(page.get_by_text("not run: no CUDA driver")).to_be_in_viewport()


def test_a_kernel_s_page_has_the_worst_error_and_the_precision_met(visit, report):
    body = by_id(visit(report, "kernel/softmax"), "kernel/softmax")
    expect(body.locator(".accuracy td")).to_have_text(
        ["", "25% standard", "3.5 times stepwise", ""]
    )
    # Only a library with kernels of its own composes the others.
    assert ["composed" in one for one in body.locator(".panel > summary").all_inner_texts()] == [
        True,
        False,
    ]


def test_a_large_failure_has_a_map_and_windows_at_its_first_wrong_element(visit):
    failure, x = spoilt_product([200, 300], np.s_[64:128, 128:192])
    card = visit(render_html([run(cell("float32", "fail", failure))])).locator(".finding")
    expect(card).to_contain_text(
        "from [64, 128] to [127, 191]: columns 128 to 191 of rows 64 to 127"
    )
    whole, wrong = (card.locator(one).bounding_box() for one in ("svg", "path.grade5"))
    assert (wrong["x"] - whole["x"]) / whole["width"] == pytest.approx(128 / 300, abs=0.01)
    assert (wrong["y"] - whole["y"]) / whole["height"] == pytest.approx(64 / 200, abs=0.01)
    assert wrong["width"] / whole["width"] == pytest.approx(64 / 300, abs=0.01)
    expect(card.locator("figure td").nth(3)).to_have_text(str(x[64, 128]))
    expect(card.locator(".expected mark").first).to_have_text(str(x[64, 128] ** 2))
    expect(card.locator(".actual mark")).to_have_text(["0.0"] * 30)
    expect(card.locator("caption")).to_have_text("4 of the 4,096 wrong elements")


@pytest.mark.parametrize("says_how_many", [True, False])
def test_cells_that_a_run_did_not_reach_are_not_run(visit, says_how_many):
    cells = [cell("concat/random/int8", "unsupported"), cell("int8"), cell("prod/random/int8")]
    cut = run(*cells, planned=7, complete=False)
    for kernel, planned in {"concat": 3, "kron": 3, "prod": 1}.items():
        cut.header.kernels[kernel].planned = planned * says_how_many
    page = visit(render_html([cut, run(cell("torch/cpu/kron/random/int8"))]))
    expected = ["✓ 1", "○ 2", "○ 2"] if says_how_many else ["○"] * 3
    expect(page.locator("[data-kernel] td[data-column='1']")).to_have_text(expected)
    expect(page.locator("thead .caveat")).to_have_text(["incomplete"])
    expect(boxes(page, "kron").last).to_have_text("✓ 1")


def test_filters(visit, report):
    page = visit(report)
    page.keyboard.press("/")
    page.keyboard.type("PROD")
    assert shown_kernels(page) == ["prod_grad", "prod_grad.legacy"]
    expect(page.locator("#status")).to_have_text("2 of 5 kernels, 1 of 4 findings")
    for words in ("crash", "abort"):
        page.fill("#words", words)
        assert shown_kernels(page) == ["prod_grad"]
        expect(page.locator(".finding:visible > summary")).to_contain_text("aborts with SIGABRT")
    page.fill("#words", "torch concat")
    assert (shown_columns(page), shown_kernels(page)) == (["torch"], ["concat"])
    page.fill("#words", "cuda")
    assert (shown_columns(page), len(shown_kernels(page))) == (["cupy"], 5)
    page.fill("#words", FAILED)
    assert (shown_columns(page), shown_kernels(page)) == (["torch"], ["kron"])
    page.get_by_text("Show it").click()
    expect(by_id(page, FAILED)).to_be_in_viewport()
    page.fill("#words", "")
    page.select_option("#verdict", "crash")
    assert shown_kernels(page) == ["prod_grad"]
    page.select_option("#column", "numpy/cpu")
    assert (shown_columns(page), shown_kernels(page)) == (["numpy"], [])
    expect(page.locator(".finding:visible")).to_have_count(0)


def test_filters_live_in_the_url_and_agree_with_the_table_after_back(visit, report):
    page = visit(report)
    page.locator("#words").press_sequentially("prod")
    page.select_option("#verdict", "known")
    assert page.url.endswith("?q=prod&verdict=known")
    page.reload()
    assert shown_kernels(page) == ["prod_grad"]
    page.evaluate("id => { location.hash = id }", FAILED)  # which the filters hide
    expect(page.locator("#words")).to_have_value("")
    for words, verdict, count in [("prod", "known", 1), ("prod", "", 2), ("", "", 5)]:
        page.go_back()
        expect(page.locator("tr[data-kernel]:visible")).to_have_count(count)
        assert [page.input_value(one) for one in ("#words", "#verdict")] == [words, verdict]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_link_to_a_failed_cell_shows_why(visit, report, scripts):
    failure = by_id(visit(report, FAILED, java_script_enabled=scripts), FAILED)
    expect(failure).to_be_in_viewport()
    assert failure.locator("mark").all_inner_texts() == ["2.0", "3.0"]
    for text in ("column_major", "exactly 2.0", "✓ pass numpy/cpu paddle/cpu@2.6"):
        expect(failure).to_contain_text(text)
    assert bool(failure.locator("button").count()) == scripts


def test_a_link_says_which_cell_it_shows_or_that_there_is_none(visit, report):
    plain = "paddle/cpu/kron/random/float32"
    page = visit(report, f"{plain}@2.6")
    expect(by_id(page, f"{plain}@2.6")).to_be_in_viewport()
    expect(page.locator("#place")).to_have_text(
        "kron · paddle/cpu@2.6 · random · float32 · ✓ pass 120"
    )
    page.fill("#words", plain)
    page.keyboard.press("Enter")
    expect(by_id(page, f"{plain}@3.3")).to_be_in_viewport()
    for nothing in ("%zz", "paddle/cpu/kron/random/int8"):
        page.goto(f"{page.url.partition('#')[0]}#{nothing}")
        expect(page.locator("#place")).to_have_text(f"This report has nothing called {nothing}")


def test_a_link_may_name_a_kernel_alone(visit, report):
    page = visit(report, "kron")
    expect(by_id(page, "kernel/kron")).to_be_in_viewport()
    expect(page.locator("#place")).to_be_hidden()


def test_the_keyboard_leads_from_the_matrix_to_a_failure(visit, report):
    page = visit(report)
    page.locator(".matrix td.new a").press("Enter")
    expect(by_id(page, "torch/cpu/kron")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(by_id(page, FAILED)).to_be_focused()


@pytest.mark.parametrize("clipboard_api", [True, False])
def test_copying(visit, report, clipboard_api):
    page = visit(report, FAILED, permissions=["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('')")
    if not clipboard_api:
        page.evaluate("navigator.clipboard.writeText = undefined")
    failure = by_id(page, FAILED)
    failure.get_by_text("Standalone reproducer").click()
    texts = [f"opconform replay results.jsonl --cell {FAILED}", value_failure().reproducer]
    for button, text in zip(failure.locator("button").all(), texts, strict=True):
        button.click()
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()").strip() == text.strip()


def test_a_dark_phone_does_not_scroll_sideways(visit, report):
    page = visit(report, viewport=PHONE, color_scheme="dark")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 23)")


def test_foreign_text_stays_text(visit):
    page = visit(render_html([hostile_run()]))
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    expect(page.get_by_role("alert")).to_contain_text("Incomplete run")
    assert page.evaluate("[...document.links].every(link => byId(idOf(link.hash)))")
    page.locator(".matrix td.new a").click()
    page.locator(".grid td.new a").click()
    expect(page.locator(".current .message").first).to_contain_text("<script>alert(1)</script>")


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1400, "height": 700}])
def test_column_names_stay_in_view(visit, viewport):
    kernels = sorted(all_kernels())
    cells = [cell(f"backend{n}/cpu/{one}/random/int8") for n in range(10) for one in kernels]
    page = visit(render_html([run(*cells)]), viewport=viewport)
    box = page.locator("tr[data-kernel] td").nth(699)
    box.evaluate("box => box.scrollIntoView({block: 'center', inline: 'center'})")
    for one in (box, page.get_by_role("columnheader").last, box.locator("xpath=../th")):
        expect(one).to_be_in_viewport(ratio=0.9)


def test_a_compressed_report_unpacks_a_kernel_when_it_is_wanted(visit, runs, monkeypatch):
    monkeypatch.setattr("opconform.reports.html.render.PLAIN_BYTES", 0)
    page = visit(render_html(runs), FAILED)
    expect(page.locator(".current .message")).to_be_in_viewport()
    expect(page.locator(".current .copyable").first).to_contain_text(f"--cell {FAILED}Copy")
    expect(page.locator(".accuracy")).to_have_count(1)
    page.select_option("#column", "torch/cpu")
    page.locator(".kernel[data-kernel=softmax] > summary").click()
    expect(page.locator("[data-kernel=softmax] .panel:visible")).to_have_count(1)


@pytest.mark.slow
def test_ten_full_columns_fit_in_10_mb_with_every_cell_linked(visit):
    runs = [full_run(f"backend{n}", "1.0", failing=400 if n < 5 else 0) for n in range(10)]
    html = render_html(runs)
    assert len(html.encode()) < 10_000_000
    assert "are left out" not in html

    page = visit(html)
    page.evaluate("Promise.all(all('.kernel > .body').map(unpack))")
    ids = page.evaluate("all('[id]').map(each => each.id)")
    assert len(ids) == len(set(ids))
    assert {str(each.id) for results in runs for each in results.cells} <= set(ids)


def test_failures_past_the_limit_lead_to_their_finding(visit, monkeypatch):
    for limit in ("PLAIN_BYTES", "PACKED_BYTES"):
        monkeypatch.setattr(f"opconform.reports.html.render.{limit}", 0)
    results = run(*(cell(f"s{n}/int8", "fail") for n in range(20)))
    page = visit(render_html([results]), "numpy/cpu/kron")
    expect(page.get_by_text("20 failed cells are left out")).to_be_visible()
    page.locator(".grid td[id] a").last.click()
    expect(page.locator("#finding-1 .message")).to_be_in_viewport()
