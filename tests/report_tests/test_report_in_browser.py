"""The HTML report, as a reader meets it in headless Chromium."""

import shutil

import pytest
from synthetic_results import cell, full_run, hostile_run, other_failure, run, value_failure

from opconform.reports.html.render import render_html
from opconform.reports.records import Column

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
def report():
    kernels = ["kron", "prod_grad", "prod_grad.legacy", "strided_slice_array_grad.python"]
    crash = other_failure("crash", "killed by SIGSEGV", known="an empty axis", stderr="last words")
    return render_html(
        [
            run(
                *(cell(f"{kernel}/random/float32") for kernel in kernels),
                cell(FAILED, "fail", value_failure(layout="column_major")),
                cell("torch/cpu/prod_grad/empty/int8", "known", crash),
                columns=[
                    Column("numpy", "cpu", "numpy", "2.0", native=["kron"]),
                    Column("torch", "cpu", "torch", "2.9"),
                    Column("cupy", "cuda", absent="no CUDA driver"),
                ],
            ),
            *(run(cell("paddle/cpu/kron/random/float32"), version=v) for v in ("2.6", "3.3")),
        ]
    )


def by_id(page, anchor):
    return page.locator(f'[id="{anchor}"]')


def shown_kernels(page):
    rows = page.locator("tr[data-kernel]:visible")
    return rows.evaluate_all("rows => rows.map(row => row.dataset.kernel)")


def test_the_first_screen_has_the_verdict_and_the_matrix(visit, report):
    page = visit(report)
    expect(page.locator("h1")).to_contain_text("1 of 8 compared cells fails")
    expect(page.locator(".facts")).to_contain_text("not run: no CUDA driver")
    entries = page.locator("tr[data-kernel=kron] td")
    expect(entries.first).to_be_in_viewport()
    expect(entries).to_contain_text(["✓ 1 pass native", "✗ 1 fail composed", "○ not run"])
    expect(page.locator("tbody:has([data-kernel=prod_grad]) tr")).to_have_count(2)


def test_filters(visit, report):
    page = visit(report)
    page.keyboard.press("/")
    page.keyboard.type("PROD")
    assert shown_kernels(page) == ["prod_grad", "prod_grad.legacy"]
    expect(page.locator("#status")).to_have_text("2 of 4 kernels, 1 of 2 findings")
    page.fill("#words", "sigsegv")
    assert shown_kernels(page) == ["prod_grad"]
    page.fill("#words", "")
    page.select_option("#verdict", "fail")
    assert shown_kernels(page) == ["kron"]
    page.select_option("#column", label="numpy/cpu")
    assert shown_kernels(page) == []
    expect(page.locator(".finding:visible")).to_have_count(0)
    expect(page.locator(".matrix thead th:visible")).to_have_count(2)


@pytest.mark.parametrize("scripts", [True, False])
def test_a_link_to_a_failed_cell_shows_why(visit, report, scripts):
    failure = by_id(visit(report, FAILED, java_script_enabled=scripts), FAILED)
    expect(failure).to_be_in_viewport()
    assert failure.locator("mark").all_inner_texts() == ["2.0", "3.0"]
    for text in ("column_major", "exactly 2.0", "✓ pass numpy/cpu paddle/cpu@2.6"):
        expect(failure).to_contain_text(text)
    assert bool(failure.locator("button").count()) == scripts


def test_links_reach_passing_cells_past_filters_and_versions(visit, report):
    plain = "paddle/cpu/kron/random/float32"
    page = visit(report, f"{plain}@2.6")
    expect(by_id(page, f"{plain}@2.6")).to_be_in_viewport()
    page.fill("#words", plain)
    page.keyboard.press("Enter")
    expect(by_id(page, f"{plain}@3.3")).to_be_in_viewport()
    expect(page.locator("#words")).to_have_value("")
    page.goto(page.url.partition("#")[0] + "#%zz")


def test_the_keyboard_leads_from_the_matrix_to_a_failure(visit, report):
    page = visit(report)
    page.locator(".matrix td.fail a").press("Enter")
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
    page = visit(report, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 23)")


def test_foreign_text_stays_text(visit):
    page = visit(render_html([hostile_run()]))
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    expect(page.get_by_role("alert")).to_contain_text("Incomplete run")
    assert page.evaluate("[...document.links].every(link => targetOf(link.hash))")
    page.locator(".matrix td.fail a").click()
    page.locator(".grid td.fail a").click()
    expect(page.locator(".current .message").first).to_contain_text("<script>alert(1)</script>")


def test_ten_full_columns_fit_in_5_mb_with_every_cell_linked(visit):
    runs = [full_run(f"backend{n}", "1.0", failing=400 if n < 5 else 0) for n in range(10)]
    html = render_html(runs)
    assert len(html.encode()) < 5_000_000
    assert "are left out" not in html

    page = visit(html)
    ids = page.evaluate("all('[id]').map(each => each.id)")
    assert len(ids) == len(set(ids))
    assert {str(each.id) for results in runs for each in results.cells} <= set(ids)

    packed = page.evaluate("all('.grid td.known[id]').pop().id")
    page.evaluate("id => { location.hash = id }", packed)
    expect(page.locator(".current .message")).to_be_in_viewport()
    expect(page.locator(".current .copyable").first).to_contain_text(f"--cell {packed}Copy")


def test_failures_past_the_limit_lead_to_their_finding(visit, monkeypatch):
    monkeypatch.setattr("opconform.reports.html.render.TARGET_BYTES", 0)
    monkeypatch.setattr("opconform.reports.html.render.MIN_FAILURE_BYTES", 10_000)
    results = run(*(cell(f"s{n}/int8", "fail") for n in range(20)))
    page = visit(render_html([results]), "numpy/cpu/kron")
    expect(page.get_by_text("are left out")).to_be_visible()
    page.locator(".grid td[id] a").last.click()
    expect(page.locator("#finding-1 .message")).to_be_in_viewport()
