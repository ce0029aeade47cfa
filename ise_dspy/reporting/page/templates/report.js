"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

function sortBy(heading) {
  const table = heading.closest("table");
  const reverse = { ascending: "descending", descending: "ascending" };
  const order = reverse[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
  for (const other of all("[aria-sort]", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const rows = all("tbody tr", table).map((row) => ({ row, value: row.cells[heading.cellIndex].dataset.value }));
  const compare = heading.cellIndex === 0 ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
  const sign = order === "ascending" ? 1 : -1;
  // A missing figure goes last in either order.
  rows.sort((a, b) => (a.value === "") - (b.value === "") || sign * compare(a.value, b.value));
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

function choose(cell) {
  for (const chooser of all("[data-chooser]")) chooser.value = cell;
  for (const part of all("[data-cell]")) part.hidden = part.dataset.cell !== cell;
  filterErrors();
}

function filterErrors() {
  if (!byId("count")) return;
  const filters = all("[data-filter]").filter((filter) => filter.value);
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const list = document.querySelector("[data-errors]:not([hidden])");
  const errors = all(".error", list);
  for (const error of errors) {
    const text = all(".words", error).map((part) => part.textContent.toLowerCase()).join("\n");
    const passes = filters.every((filter) => error.dataset[filter.id] === filter.value);
    error.hidden = !(passes && words.every((word) => text.includes(word)));
  }
  const shown = errors.filter((error) => !error.hidden).length;
  const total = Number(list.dataset.errors);
  byId("count").textContent = total ? `Showing ${shown} of ${total.toLocaleString("en")}.` : "No errors to show.";
}

function slide(mover) {
  const stops = JSON.parse(mover.dataset.stops);
  const slider = mover.querySelector("input");
  const show = () => {
    const stop = stops[slider.value];
    for (const part of all("[data-shows]", mover)) part.textContent = stop[part.dataset.shows];
    slider.setAttribute("aria-valuetext", `${stop.threshold}: recall ${stop.recall}, FPR ${stop.fpr}`);
    mover.parentElement.style.setProperty("--threshold", stop.threshold);
  };
  slider.addEventListener("input", show);
  mover.querySelector("button").addEventListener("click", () => {
    slider.value = slider.defaultValue;
    show();
  });
  addEventListener("pageshow", show);
}

all(".mover").forEach(slide);
// A browser takes a heading for visible when it lies under the table's fixed first column.
for (const heading of all("th:not(:first-child) button")) {
  heading.addEventListener("focus", () => heading.scrollIntoView({ block: "nearest", inline: "nearest" }));
}
for (const button of all(".sortable th button")) button.addEventListener("click", () => sortBy(button.parentElement));
for (const chooser of all("[data-chooser]")) chooser.addEventListener("change", () => choose(chooser.value));
for (const filter of all("[data-filter], #search")) filter.addEventListener("input", filterErrors);
// A browser may bring back the last choice when the page is reloaded.
addEventListener("pageshow", () => choose(document.querySelector("[data-chooser]")?.value));
