"use strict";
// Only one page of examples is ever in the document, and users' text enters it as text nodes.
const FILTERS = ["outcome", "label", "edits", "run"];
const byId = (id) => document.getElementById(id);
const isBrief = "brief" in byId("examples").dataset; // Then every example is a success.
const PAGE_SIZE = isBrief ? 10 : 100;
const examples = JSON.parse(byId("data").textContent);
const fold = (text) => text.toLowerCase().replace(/\s+/g, " ");
const valuesOf = (example, name) => (name === "label" ? example.classes : [String(example[name])]);
let matches = examples;
let page = 0;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function searchable(example) {
  const version = (side, which) => side.map((hunk) => (Array.isArray(hunk) ? hunk[which] : hunk)).join("");
  return (example.text ??= example.sides.flatMap((side) => [0, 1].map((which) => fold(version(side, which)))).join("\n"));
}

function describe({ row, run, outcome, label, prediction, edits, similarity, queries }) {
  const isChanged = prediction && prediction !== label;
  if (isBrief) return [`Row ${row}`, run, `${label} → ${prediction || "(no class)"}`].join(" · ");
  const parts = [`Row ${row}`, byId("run").length > 2 && run, outcome, isChanged ? `${label} → ${prediction}` : label];
  if (outcome === "success") parts.push(`edits: ${edits}`, similarity !== null && `similarity: ${similarity}`);
  return [...parts, queries && `queries: ${queries}`].filter(Boolean).join(" · ");
}

function showHunk(hunk) {
  if (!Array.isArray(hunk)) return hunk;
  return ["del", "ins"].flatMap((tag, which) => (hunk[which] ? [element(tag, hunk[which])] : []));
}

function showExample(example) {
  const about = Object.assign(element("p", describe(example)), { className: "about" });
  const sides = example.sides.map((side) => Object.assign(element("p", ...side.flatMap(showHunk)), { dir: "auto" }));
  return element("li", about, ...sides);
}

function showPage(number) {
  const pages = Math.max(Math.ceil(matches.length / PAGE_SIZE), 1);
  page = number;
  byId("examples").replaceChildren(...matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(showExample));
  byId("count").value = `${matches.length} of ${examples.length}`;
  byId("page").value = `Page ${page + 1} of ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function filter() {
  const wanted = fold(byId("search").value).trim();
  const chosen = FILTERS.map((name) => [name, byId(name).value]).filter(([, value]) => value);
  const isChosen = (example) => chosen.every(([name, value]) => valuesOf(example, name).includes(value));
  matches = examples.filter((example) => isChosen(example) && (!wanted || searchable(example).includes(wanted)));
  showPage(0);
}

for (const name of FILTERS) {
  const values = [...new Set(examples.flatMap((example) => valuesOf(example, name)))].filter(Boolean);
  values.sort(new Intl.Collator(undefined, { numeric: true }).compare);
  byId(name).append(new Option("all", ""), ...values.map((value) => new Option(value, value)));
  byId(name).addEventListener("change", filter);
}
byId("search").addEventListener("input", filter);
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    showPage(page + step);
    byId("filters").scrollIntoView();
  });
}
filter();
