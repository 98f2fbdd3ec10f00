"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const form = byId("filters");

// Filtering. The URL holds the filters, and the controls and the page follow it.

const FILTERS = { q: byId("words"), verdict: byId("verdict"), column: byId("column") };

const columns = all(".matrix thead [data-column]").map((head, place) => ({
  number: head.dataset.column,
  name: FILTERS.column.options[place + 1].value,
  text: head.dataset.words.toLowerCase(),
}));
const kernels = all("tr[data-kernel]").map((row) => ({
  row,
  name: row.dataset.kernel,
  text: row.dataset.kernel.toLowerCase(),
  family: row.parentElement.dataset.family.toLowerCase(),
}));
const findings = all(".finding").map((element) => ({
  element,
  text: all(":scope > summary, .extent dd, .message, .remark", element)
    .map((part) => part.textContent)
    .concat(element.dataset.places.replace(/(^|\/)\d+:/g, " "))
    .join(" ")
    .toLowerCase(),
  places: [...element.dataset.places.matchAll(/(\d+):([^/]*)/g)].map(([, column, kernel]) => ({ column, kernel })),
}));

const hasVerdict = (element, verdict) => !verdict || element.dataset.verdicts.split(" ").includes(verdict);
const hasAll = (text, words) => words.every((word) => text.includes(word));

// The parts of the id of a cell, or of a kernel in a column. A version is of the column.
function partsOf(id) {
  const [, plain, version = ""] = id.match(/^(.*?)(@[^@/]*)?$/s);
  const [backend, device, kernel, scenario, dtype] = plain.split("/");
  return { column: `${backend}/${device}`, version, kernel, scenario, dtype };
}

// What a query picks: columns, kernels if it names any, and the words left to find in findings.
function readQuery(query) {
  const id = partsOf(query);
  const own = columns.filter(({ name }) => name === id.column + id.version || (!id.version && name.startsWith(`${id.column}@`)));
  const exact = kernels.filter(({ name }) => name === id.kernel);
  if (own.length && exact.length) return { picked: own, named: exact, words: [], isId: true };

  const every = query.toLowerCase().split(/[\s/]+/).filter(Boolean);
  const isIn = (items) => (word) => items.some(({ text }) => text.includes(word));
  const ofColumns = every.filter((word) => isIn(columns)(word) && !isIn(kernels)(word));
  const words = every.filter((word) => !ofColumns.includes(word));
  const withAll = columns.filter(({ text }) => hasAll(text, ofColumns));
  const picked = withAll.length ? withAll : columns.filter(({ text }) => ofColumns.some((word) => text.includes(word)));
  const byName = kernels.filter(({ text }) => hasAll(text, words));
  const named = byName.length ? byName : kernels.filter(({ text, family }) => hasAll(`${text} ${family}`, words));
  return { picked, named, words };
}

function applyFilters() {
  const [query, verdict, column] = Object.values(FILTERS).map((control) => control.value.trim());
  const { picked, named, words, isId } = readQuery(query);
  const shown = new Set(picked.filter(({ name }) => !column || name === column).map(({ number }) => number));
  for (const element of all("[data-column]")) element.hidden = !shown.has(element.dataset.column);
  for (const head of all(".family th")) head.colSpan = shown.size + 1;
  document.body.style.setProperty("--columns", shown.size);

  // Words that name no kernel select the kernels of the findings that they match.
  const names = new Set(named.map(({ name }) => name));
  const wanted = new Set(names);
  for (const { element, text, places } of findings) {
    const here = places.filter((place) => shown.has(place.column) && (!names.size || names.has(place.kernel)));
    element.hidden = !(here.length && hasVerdict(element, verdict) && (names.size || hasAll(text, words)));
    if (!element.hidden) for (const { kernel } of here) wanted.add(kernel);
  }
  for (const { row, name } of kernels) {
    if (!all("td:not([hidden])", row).some((box) => hasVerdict(box, verdict))) wanted.delete(name);
  }
  for (const element of all("[data-kernel]")) element.hidden = !wanted.has(element.dataset.kernel);
  for (const group of all("[data-family]")) group.hidden = !group.querySelector("[data-kernel]:not([hidden])");

  const found = findings.filter(({ element }) => !element.hidden).length;
  const counts = `${wanted.size} of ${kernels.length} kernels, ${found} of ${findings.length} findings`;
  byId("status").textContent = query || verdict || column ? counts : "";
  if (isId) byId("status").append(" · ", Object.assign(document.createElement("a"), { href: hashOf(query), text: "Show it" }));
}

function filtersFromUrl() {
  const given = new URLSearchParams(location.search);
  for (const [name, control] of Object.entries(FILTERS)) {
    control.value = given.get(name) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  applyFilters();
}

function urlWithFilters(hash) {
  const url = new URL(location.href);
  for (const [name, { value }] of Object.entries(FILTERS)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return Object.assign(url, { hash });
}

// One stretch of typing is one step of the history.
function filtersToUrl(event) {
  const isTyped = event.target === FILTERS.q;
  applyFilters();
  say("");
  history[isTyped && history.state?.isTyped ? "replaceState" : "pushState"]({ isTyped }, "", urlWithFilters(""));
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

// Links

const hashOf = (id) => `#${encodeURIComponent(id).replaceAll("%2F", "/").replaceAll("%40", "@")}`;
const unpacking = new WeakMap();

// In a large report, the cells of a kernel are compressed until they are wanted.
function unpack(body) {
  const packed = body?.querySelector(":scope > script");
  if (packed && !unpacking.has(body)) unpacking.set(body, writeOut(packed, body));
  return unpacking.get(body);
}

async function writeOut(packed, body) {
  const bytes = Uint8Array.from(atob(packed.textContent), (c) => c.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  packed.outerHTML = await new Response(inflated).text();
  addCopyButtons(body);
  applyFilters();
}

function idOf(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return hash.slice(1);
  }
}

async function targetOf(name) {
  const id = !byId(name) && byId(`kernel/${name}`) ? `kernel/${name}` : name;
  await unpack(byId(id.startsWith("kernel/") && byId(id) ? id : `kernel/${partsOf(id).kernel}`));
  // Where versions share an id, the plain one leads to the newest.
  return byId(id) ?? all(`[id^="${CSS.escape(id)}@"]`).pop();
}

function say(text) {
  byId("place").textContent = text;
  byId("place").hidden = !text;
}

// The headings of a grid may be far away, so say which cell this is.
function described(target) {
  const { column, version, kernel, scenario, dtype } = partsOf(target.id);
  if (!kernel) return "";
  const mark = target.matches("td") ? target : target.parentElement.querySelector(".badge");
  return [kernel, column + version, scenario, dtype, mark?.textContent].filter(Boolean).join(" · ");
}

async function reveal() {
  const { hash } = location;
  const id = idOf(hash);
  const target = id && (await targetOf(id));
  if (hash !== location.hash) return;
  for (const element of all(".current")) element.classList.remove("current");
  say(target ? described(target) : id && `This report has nothing called ${id}`);
  if (!target) return;
  if (target.closest("[hidden]")) {
    form.reset();
    applyFilters();
    history.replaceState(null, "", urlWithFilters(hash));
  }
  for (let parent = target; (parent = parent.parentElement.closest("details")); ) parent.open = true;
  target.classList.add("current");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.matches("td") ? "center" : "start", inline: "nearest" });
}

function goTo(hash) {
  if (location.hash === hash) reveal();
  else location.hash = hash;
}

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const entry = event.target.closest(".grid td[id]");
  const link = event.target.closest("a");
  if (!entry && !link) return;
  event.preventDefault();
  goTo(link ? link.hash : hashOf(entry.id));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    FILTERS.q.focus();
  }
});

for (const card of all(".kernel")) card.addEventListener("toggle", () => unpack(card.querySelector(".body")));
form.addEventListener("input", filtersToUrl);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const query = FILTERS.q.value.trim();
  if (partsOf(query).kernel) goTo(hashOf(query));
});
addEventListener("popstate", filtersFromUrl);
addEventListener("pageshow", filtersFromUrl);
addEventListener("hashchange", reveal);

form.hidden = false;
addCopyButtons(document);
filtersFromUrl();
reveal();
