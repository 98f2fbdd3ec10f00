"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const form = byId("filters");

// Filtering

const findings = all(".finding").map((element) => ({
  element,
  text: all(":scope > summary, .extent dd, .message", element)
    .map((part) => part.textContent)
    .concat(element.dataset.kernels)
    .join(" ")
    .toLowerCase(),
  kernels: element.dataset.kernels.split("/"),
  columns: element.dataset.columns.split(" "),
}));

function applyFilters() {
  const words = byId("words").value.toLowerCase().split(/\s+/).filter(Boolean);
  const verdict = byId("verdict").value;
  const column = byId("column").value;
  const hasWords = (text) => words.every((word) => text.includes(word));

  for (const element of all("[data-column]")) {
    element.hidden = Boolean(column) && element.dataset.column !== column;
  }
  document.body.style.setProperty("--columns", column ? "1" : "");

  for (const { element, text, columns } of findings) {
    const hasVerdict = !verdict || element.dataset.verdicts === verdict;
    element.hidden = !(hasWords(text) && hasVerdict && (!column || columns.includes(column)));
  }
  const shownFindings = findings.filter(({ element }) => !element.hidden);

  // Words that name no kernel select the kernels of the findings that they match.
  const rows = all("tr[data-kernel]");
  const named = rows.map((row) => row.dataset.kernel).filter((name) => hasWords(name.toLowerCase()));
  const wanted = new Set(named.length ? named : shownFindings.flatMap(({ kernels }) => kernels));
  for (const row of rows) {
    const verdicts = all("td:not([hidden])", row).flatMap((entry) => entry.dataset.verdicts.split(" "));
    if (verdict && !verdicts.includes(verdict)) wanted.delete(row.dataset.kernel);
  }
  for (const element of all("[data-kernel]")) element.hidden = !wanted.has(element.dataset.kernel);

  byId("status").textContent =
    words.length || verdict || column
      ? `${wanted.size} of ${rows.length} kernels, ${shownFindings.length} of ${findings.length} findings`
      : "";
}

// Copying

function addCopyButtons(root) {
  for (const block of all(".copyable", root)) {
    const button = document.createElement("button");
    button.textContent = "Copy";
    button.setAttribute("aria-live", "polite");
    button.addEventListener("click", () => copy(block.querySelector("pre"), button));
    block.append(button);
  }
}

async function copy(source, button) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // There is no clipboard API over plain HTTP, or in some frames.
    getSelection().selectAllChildren(source);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Links to cells

let packedFailures;

async function unpack() {
  if (!byId("packed")) return {};
  const bytes = Uint8Array.from(atob(byId("packed").textContent), (c) => c.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(inflated).json();
}

const packedFailure = async (id) => (await (packedFailures ??= unpack()))[id];
const hashOf = (id) => `#${encodeURIComponent(id).replaceAll("%2F", "/").replaceAll("%40", "@")}`;

// A failure that was compressed to save room takes over the anchor from its entry in the grid.
async function writeOut(entry) {
  const html = await packedFailure(entry.id);
  if (!html || !entry.id) return;
  entry.querySelector("a").hash = hashOf(entry.id);
  entry.removeAttribute("id");
  const panel = entry.closest(".body");
  panel.insertAdjacentHTML("beforeend", html);
  addCopyButtons(panel.lastElementChild);
}

function targetOf(hash) {
  let id;
  try {
    id = decodeURIComponent(hash.slice(1));
  } catch {
    return null;
  }
  // Where versions share an id, the plain one leads to the newest.
  return id ? (byId(id) ?? all(`[id^="${CSS.escape(id)}@"]`).pop()) : null;
}

async function reveal() {
  let target = targetOf(location.hash);
  if (!target) return;
  if (target.matches("td:has(a)")) {
    await writeOut(target);
    target = targetOf(location.hash);
    if (!target) return;
  }
  if (target.closest("[hidden]")) {
    form.reset();
    applyFilters();
  }
  for (let parent = target; (parent = parent.parentElement.closest("details")); ) parent.open = true;
  for (const element of all(".current")) element.classList.remove("current");
  target.classList.add("current");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.matches("td") ? "center" : "start", inline: "nearest" });
}

function goTo(hash) {
  if (location.hash === hash) reveal();
  else location.hash = hash;
}

document.addEventListener("click", async (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const entry = event.target.closest(".grid td[id]");
  const link = event.target.closest("a");
  if (!entry && !link) return;
  event.preventDefault();
  // In the grid, a link to a finding is only for a failure that is not in the file at all.
  const toEntry = entry && (!link || (await packedFailure(entry.id)));
  goTo(toEntry ? hashOf(entry.id) : link.hash);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    byId("words").focus();
  }
});

form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const hash = hashOf(byId("words").value.trim());
  if (hash.includes("/") && targetOf(hash)) goTo(hash);
});
addEventListener("hashchange", reveal);

form.hidden = false;
addCopyButtons(document);
applyFilters();
reveal();
